-- Tells a chat row that came again, or has grown, from another row with the same id.
CREATE TABLE chat_rows (
    conversation_id VARCHAR NOT NULL,
    facts BIGINT[] NOT NULL, -- keyed hashes of its parts, in order; 0 for a part that it left out
    details BIGINT NOT NULL, -- keyed hash of its time, service and metadata, which may change as it grows, or 0
    tools_file BIGINT NOT NULL -- keyed hash of the tools that filled it in, or 0
);
