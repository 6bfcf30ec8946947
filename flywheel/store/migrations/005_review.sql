CREATE SEQUENCE label_numbers;

-- Append-only.
CREATE TABLE labels (
    number BIGINT NOT NULL DEFAULT nextval('label_numbers'),
    step_id VARCHAR NOT NULL,
    verdict VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    author VARCHAR NOT NULL,
    classes VARCHAR[] NOT NULL,
    correction VARCHAR, -- JSON
    note VARCHAR,
    taxonomy_version VARCHAR,
    created_at TIMESTAMP NOT NULL,
    role VARCHAR NOT NULL DEFAULT 'vote' -- or 'tie-break', or 'correction': a mended call, which casts no vote
);

-- Labels that their author took back.
CREATE TABLE withdrawals (step_id VARCHAR NOT NULL, number BIGINT NOT NULL);

-- Each author's last word on each step.
CREATE VIEW standing_labels AS
SELECT * FROM (
    SELECT * FROM labels
    QUALIFY row_number() OVER (PARTITION BY step_id, source, author, role ORDER BY number DESC) = 1
) ANTI JOIN withdrawals USING (number);

-- What people decided: what they all say, or else the tie-break, or else the majority. NULL while they disagree.
CREATE VIEW settled_verdicts AS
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
        WHEN max(votes) = sum(votes) AND max(votes) > 0 THEN arg_max(verdict, votes)
        WHEN max(tie_break) IS NOT NULL THEN arg_max(verdict, tie_break)
        WHEN 2 * max(votes) > sum(votes) THEN arg_max(verdict, votes)
    END AS settled,
    sum(votes)::INTEGER AS votes
FROM tallies GROUP BY step_id;

-- The label that stands for each step: people's before a rule's, and a rule's before the model's.
CREATE VIEW current_labels AS
SELECT * EXCLUDE (settled, role) REPLACE (
    if(is_disputed, 'cannot_tell', verdict) AS verdict,
    if(is_disputed, [], classes) AS classes,
    if(is_disputed, NULL, correction) AS correction,
    if(is_disputed, NULL, note) AS note
)
FROM (
    SELECT standing_labels.*, settled, votes IS NOT NULL AND settled IS NULL AS is_disputed
    FROM standing_labels LEFT JOIN settled_verdicts USING (step_id)
    WHERE source != 'person' OR verdict = settled OR (settled IS NULL AND role = 'vote')
    QUALIFY row_number() OVER (
        PARTITION BY step_id
        ORDER BY list_position(['person', 'rule', 'model'], source), source = 'person' AND correction IS NULL, number DESC
    ) = 1
);

-- What was sent to the review tool. The revision is the step's, as it was shown.
CREATE TABLE review_tasks (
    step_id VARCHAR NOT NULL,
    queue VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    dataset VARCHAR NOT NULL,
    revision BIGINT NOT NULL,
    answers INTEGER NOT NULL -- submitted, at the last pull
);

-- A keyed hash of each answer as last pulled, so that only new and edited ones are read again.
CREATE TABLE pulled_answers (
    step_id VARCHAR NOT NULL,
    author VARCHAR NOT NULL,
    role VARCHAR NOT NULL,
    digest VARCHAR NOT NULL
);

-- The same for each answer with text that is known to be scrubbed, drafts and discards included.
CREATE TABLE scrubbed_answers (step_id VARCHAR NOT NULL, digest VARCHAR NOT NULL);

-- The last correction of each step that could not be used, and why.
CREATE TABLE returned_corrections (
    step_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    author VARCHAR NOT NULL,
    attempt VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);

-- Candidates' valid but different answers, and what people said of them.
CREATE TABLE proposals (step_id VARCHAR NOT NULL, key VARCHAR NOT NULL, calls VARCHAR NOT NULL);
CREATE TABLE proposal_verdicts (
    step_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    author VARCHAR NOT NULL,
    verdict VARCHAR NOT NULL
);
