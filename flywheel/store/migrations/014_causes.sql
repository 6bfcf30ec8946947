-- What a cluster is about is kept on its steps alone, so that it goes when they are erased.
ALTER TABLE examinations ADD COLUMN cause VARCHAR DEFAULT ''; -- a sentence of the policy, or the judge's reason
ALTER TABLE examinations ADD COLUMN is_policy BOOLEAN DEFAULT false; -- the cause stands in the system prompt

-- These are set on the members of clusters.
ALTER TABLE prelabels ADD COLUMN check_name VARCHAR;
ALTER TABLE prelabels ADD COLUMN cause VARCHAR; -- the examination's, or a person's note
ALTER TABLE prelabels ADD COLUMN cause_key VARCHAR; -- Cause.key. A known cause stays in its cluster

UPDATE prelabels SET
    check_name = c.check_name,
    cause_key = left(sha256(concat_ws(' ', c.error_class, c.check_name, e.subject)), 16)
FROM clusters c, examinations e WHERE c.cluster_id = prelabels.cluster_id AND e.step_id = prelabels.step_id;

DROP TABLE clusters;
