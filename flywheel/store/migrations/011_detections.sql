-- A cache of what each detector saw in each step. A conversation's rows are written and replaced together.
CREATE TABLE detections (
    step_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL,
    detector VARCHAR NOT NULL,
    key VARCHAR NOT NULL, -- the versions of the detector, of the conversation and of the detector's other input
    result VARCHAR, -- JSON, or NULL if it saw nothing
    vector BLOB -- int8
);

-- Vectors whose model is not known are dropped by the next labelling.
ALTER TABLE embeddings ADD COLUMN model VARCHAR DEFAULT '';
