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
