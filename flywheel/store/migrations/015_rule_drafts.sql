-- Business rules that a model drafted and nobody has accepted.
CREATE TABLE rule_drafts (
    rule_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL, -- one whose system prompt it cites
    prompt VARCHAR NOT NULL, -- a hash of that prompt and its tools
    rule VARCHAR NOT NULL -- JSON
);
