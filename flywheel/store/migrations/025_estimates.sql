-- Steps whose pre-labels are to be made again, since their scores, their answers or the fit changed.
CREATE TABLE due_steps (step_id VARCHAR NOT NULL);

-- One row: a hash of what the base rate and the refit were last fitted to, and the result as JSON.
CREATE TABLE labeller_fit (digest VARCHAR NOT NULL, fit VARCHAR NOT NULL);

ALTER TABLE examinations ADD COLUMN vote DOUBLE DEFAULT 0; -- in the base rate. The calls of a conversation share one
ALTER TABLE examinations ADD COLUMN request BIGINT; -- a hash of the tools called and the letters of the last message

ALTER TABLE prelabels ADD COLUMN request BIGINT;
ALTER TABLE prelabels ADD COLUMN answer BIGINT; -- a hash of the person's answer that it was made with
ALTER TABLE prelabels ADD COLUMN is_marked BOOLEAN; -- by the judge
-- These are set on the members of clusters.
ALTER TABLE prelabels ADD COLUMN found_key VARCHAR; -- cause_key and cluster_id, as they would be without a note
ALTER TABLE prelabels ADD COLUMN found_cluster VARCHAR;
ALTER TABLE prelabels ADD COLUMN own_p_error DOUBLE; -- before the consensus of its cluster
ALTER TABLE prelabels ADD COLUMN consensus VARCHAR; -- the one that was applied

-- A cache of what `promote` made of each labelled step: its case's outline as JSON, or why it makes no case.
CREATE TABLE case_outlines (step_id VARCHAR NOT NULL, key VARCHAR NOT NULL, outline VARCHAR, left_out VARCHAR);
