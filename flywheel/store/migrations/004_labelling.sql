-- One row a step, replaced when the step is labelled again.
CREATE TABLE prelabels (
    step_id VARCHAR NOT NULL,
    p_error DOUBLE NOT NULL,
    findings VARCHAR NOT NULL, -- JSON
    error_class VARCHAR,
    cluster_id VARCHAR
);
