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
