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
    created_at TIMESTAMP NOT NULL
);

-- The label that stands for each step: a person's before a rule's, and a rule's before the model's.
CREATE VIEW current_labels AS
SELECT * FROM labels
QUALIFY row_number() OVER (
    PARTITION BY step_id ORDER BY list_position(['person', 'rule', 'model'], source), number DESC
) = 1;
