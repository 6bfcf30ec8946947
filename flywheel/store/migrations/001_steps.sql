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
