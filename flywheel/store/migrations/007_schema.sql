-- The schema of format 7, the oldest that Flywheel reads. Later files each raise the format by one.

-- No table has a primary key: it doubles the file, and writers check for repeats under the lock.
-- A table about steps names them in a column step_id or conversation_id. Erasure finds their rows by those names.

-- Each distinct message, tool list and model output, once, as JSON. DuckDB's own choice of
-- compression leaves long text as it is, and takes five times the space.
CREATE TABLE contents (id BIGINT NOT NULL, hash BLOB NOT NULL, body VARCHAR NOT NULL USING COMPRESSION zstd);

-- A list of messages. The steps of a conversation mostly see prefixes of one thread, which keeps storage linear.
CREATE TABLE threads (conversation_id VARCHAR NOT NULL, thread BIGINT NOT NULL, messages BIGINT[] NOT NULL);

CREATE SEQUENCE revisions;

CREATE TABLE steps (
    step_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL,
    position INTEGER NOT NULL, -- orders steps that have no start time, or the same one
    source_id VARCHAR,
    model VARCHAR,
    thread BIGINT NOT NULL,
    message_count INTEGER NOT NULL,
    tools BIGINT,
    output BIGINT NOT NULL,
    tool_names VARCHAR[] NOT NULL, -- of the calls made
    has_tool_error BOOLEAN NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    gaps VARCHAR[] NOT NULL,
    started_at TIMESTAMP,
    stored_at TIMESTAMP NOT NULL,
    time TIMESTAMP NOT NULL, -- started_at, or else stored_at
    duration_ms DOUBLE,
    trace_id VARCHAR,
    producer VARCHAR,
    service VARCHAR,
    prompt_version VARCHAR,
    user_id VARCHAR,
    feedback DOUBLE,
    metadata VARCHAR,
    probability DOUBLE NOT NULL,
    conversation_probability DOUBLE,
    digest BIGINT NOT NULL, -- tells a resent step from a changed one
    revision BIGINT NOT NULL -- grows with every write, so that later stages can find what they have not seen
);

-- Tells a chat row that came again, or has grown, from another row with the same id.
CREATE TABLE chat_rows (
    conversation_id VARCHAR NOT NULL,
    facts BIGINT[] NOT NULL, -- keyed hashes of its parts, in order; 0 for a part that it left out
    details BIGINT NOT NULL, -- keyed hash of its time, service and metadata, which may change as it grows, or 0
    tools_file BIGINT NOT NULL -- keyed hash of the tools that filled it in, or 0
);

-- The identifiers found in each conversation, as keyed hashes, so that its later turns get the same stand-ins.
CREATE TABLE remembered_values (
    conversation_id VARCHAR NOT NULL,
    digest BLOB NOT NULL,
    head BLOB NOT NULL,
    length INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    stand_in VARCHAR NOT NULL
);

-- Conversations whose rows were rewritten after a late discovery. The old bytes are still in the file, and copies
-- may be in the review tool, in set versions and in runs.
CREATE TABLE pending_purges (conversation_id VARCHAR NOT NULL, noticed_at TIMESTAMP NOT NULL);

-- One row a step, replaced when the step is labelled again.
CREATE TABLE prelabels (
    step_id VARCHAR NOT NULL,
    p_error DOUBLE NOT NULL,
    findings VARCHAR NOT NULL, -- JSON
    error_class VARCHAR,
    cluster_id VARCHAR
);

-- What the rules and the shipped model saw in each step. Labels and base rates do not change it.
CREATE TABLE examinations (
    step_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL,
    revision BIGINT NOT NULL, -- the newest in the conversation when it was read
    recipe VARCHAR NOT NULL, -- a hash of the rules, policy, taxonomy and weights
    score DOUBLE NOT NULL,
    makes_call BOOLEAN NOT NULL,
    checks VARCHAR[] NOT NULL,
    findings VARCHAR[] NOT NULL, -- JSON, the strongest first
    hunch VARCHAR, -- a finding to show if the step is suspect though no rule says why
    error_class VARCHAR NOT NULL, -- these three are the likeliest cause, should the step be faulty
    check_name VARCHAR NOT NULL,
    subject VARCHAR NOT NULL,
    is_evident BOOLEAN NOT NULL, -- it joins a cluster whatever its p_error
    signals BLOB NOT NULL, -- float32
    vector BLOB NOT NULL -- int8
);

-- Each distinct text's vector, filed under the first conversation that needed it, so that erasure takes it too.
CREATE TABLE embeddings (conversation_id VARCHAR NOT NULL, hash BIGINT NOT NULL, vector BLOB NOT NULL);

CREATE TABLE clusters (
    cluster_id VARCHAR NOT NULL,
    position INTEGER NOT NULL, -- a step joins the first cluster that suits it
    error_class VARCHAR NOT NULL,
    check_name VARCHAR NOT NULL,
    subject VARCHAR NOT NULL -- the tool and parameter of its first step
);

-- One row: a hash of all that the pre-labels were made from, and that run's summary as JSON.
CREATE TABLE labeller (state VARCHAR NOT NULL, summary VARCHAR NOT NULL);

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

-- Enough of each draw to work out any step's chance of audit, without a row for each step that was not picked.
CREATE TABLE draws (
    draw_id INTEGER NOT NULL,
    created_at TIMESTAMP NOT NULL,
    budget INTEGER NOT NULL,
    audit_level DOUBLE NOT NULL, -- the share of the traffic that audits had covered after this draw
    since TIMESTAMP NOT NULL, -- it could pick steps with this time or a later one,
    stored_by TIMESTAMP NOT NULL, -- that had been stored by this time,
    last_label BIGINT NOT NULL -- and had no person's label with a number up to this
);

-- A step is picked once at most.
CREATE TABLE picks (
    draw_id INTEGER NOT NULL,
    position INTEGER NOT NULL, -- a random order, so that a queue left half done is still a random sample
    step_id VARCHAR NOT NULL,
    probability DOUBLE NOT NULL, -- of being picked by this draw, for either reason
    audit_probability DOUBLE NOT NULL, -- of being picked by this draw's audit
    is_audit BOOLEAN NOT NULL, -- reviewers must see no suggestion or evidence
    p_error DOUBLE -- the labeller's guess at the time
);

-- Pseudonyms of erased users and conversations, which keep their late spans out.
CREATE TABLE kept_out (pseudonym VARCHAR NOT NULL, erased_at TIMESTAMP NOT NULL);

-- Users and conversations whose erasure was asked for and has not reached every file of the workspace yet.
CREATE TABLE pending_erasures (pseudonym VARCHAR NOT NULL);

-- Steps whose records the review tool must still delete, or show again with their new text.
CREATE TABLE pending_records (step VARCHAR NOT NULL, is_erased BOOLEAN NOT NULL);
