-- The label that stands for each step: people's, or else a rule's, another tool's annotation, or the model's.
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
            list_position(['person', 'rule', 'imported', 'model'], source),
            role != 'tie-break',
            CASE
                WHEN source != 'person' OR NOT is_unanimous OR coalesce(mended_call, correction) IS NOT NULL THEN 0
                WHEN attempt_key != '' THEN 1
                ELSE 2
            END,
            number DESC
    ) = 1
);
