-- Ties a mended call to the answer whose correction could not be used: both have the key of that returned correction.
-- It is '' on an answer that needs no mending, and NULL on labels from before this column.
ALTER TABLE labels ADD COLUMN attempt_key VARCHAR;

CREATE OR REPLACE VIEW standing_labels AS
SELECT * FROM (
    SELECT * FROM labels
    QUALIFY row_number() OVER (PARTITION BY step_id, source, author, role ORDER BY number DESC) = 1
) ANTI JOIN withdrawals USING (number);

-- What people decided: the tie-break, or else the majority. NULL while they disagree.
CREATE OR REPLACE VIEW settled_verdicts AS
WITH tallies AS (
    SELECT
        step_id,
        verdict,
        count(*) FILTER (role = 'vote') AS votes,
        max(number) FILTER (role = 'tie-break') AS tie_break
    FROM standing_labels WHERE source = 'person' AND role != 'correction' GROUP BY ALL
)
SELECT
    step_id,
    CASE
        WHEN max(tie_break) IS NOT NULL THEN arg_max(verdict, tie_break)
        WHEN 2 * max(votes) > sum(votes) THEN arg_max(verdict, votes)
    END AS settled,
    sum(votes)::INTEGER AS votes,
    count(*) = 1 AND max(tie_break) IS NULL AS is_unanimous
FROM tallies GROUP BY step_id;

-- The label that stands for each step: people's before a rule's, and a rule's before the model's.
-- Among people it is one whole answer: the one that settled a dispute, or else one that gives the right call.
CREATE OR REPLACE VIEW current_labels AS
WITH answers AS (FROM standing_labels WHERE role != 'correction'),
mends AS (
    SELECT
        a.number,
        m.correction AS mended_call,
        if(m.number > a.number, coalesce(m.note, a.note), coalesce(a.note, m.note)) AS mended_note
    FROM answers a JOIN standing_labels m USING (step_id, source, verdict)
    WHERE m.role = 'correction' AND m.correction IS NOT NULL AND a.correction IS NULL AND coalesce(
        a.attempt_key = m.attempt_key, a.attempt_key IS DISTINCT FROM '' AND (a.role = 'vote' OR a.author = m.author)
    )
    QUALIFY row_number() OVER (PARTITION BY a.number ORDER BY m.number DESC) = 1
)
SELECT * EXCLUDE (role, mended_call, mended_note) REPLACE (
    if(is_disputed, 'cannot_tell', verdict) AS verdict,
    if(is_disputed, [], classes) AS classes,
    if(is_disputed, NULL, coalesce(mended_call, correction)) AS correction,
    if(is_disputed, NULL, coalesce(mended_note, note)) AS note
)
FROM (
    SELECT answers.*, mended_call, mended_note, votes IS NOT NULL AND settled IS NULL AS is_disputed
    FROM answers LEFT JOIN settled_verdicts USING (step_id) LEFT JOIN mends USING (number)
    WHERE source != 'person' OR verdict = settled OR settled IS NULL
    QUALIFY row_number() OVER (
        PARTITION BY step_id
        ORDER BY
            list_position(['person', 'rule', 'model'], source),
            role != 'tie-break',
            CASE
                WHEN source != 'person' OR NOT is_unanimous OR coalesce(mended_call, correction) IS NOT NULL THEN 0
                WHEN attempt_key != '' THEN 1
                ELSE 2
            END,
            number DESC
    ) = 1
);
