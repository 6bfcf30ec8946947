-- Summaries for the report and the dashboard. store/summaries.py fills them, and renews a conversation's rows whenever
-- a write changes it. Their times are microseconds since 1970, and a name that was not recorded is '(none)'.

-- `change` tells the summaries which rows are new. An UPDATE of a pre-label must give it the next number.
CREATE SEQUENCE changes;
ALTER TABLE prelabels ADD COLUMN change BIGINT;
ALTER TABLE prelabels ALTER change SET DEFAULT nextval('changes');
ALTER TABLE withdrawals ADD COLUMN change BIGINT;
ALTER TABLE withdrawals ALTER change SET DEFAULT nextval('changes');
UPDATE prelabels SET change = rowid - (SELECT max(rowid) FROM prelabels);

-- One row: the newest of each kind of change that the summaries have taken in.
CREATE TABLE summarised (revision BIGINT, prelabel BIGINT, label BIGINT, withdrawal BIGINT, pick BIGINT, draw BIGINT);
INSERT INTO summarised VALUES (-1, 0, 0, 0, 0, 0);

-- A row for each part of a conversation: its steps that have one day, weight and set of names, and that the same draws
-- could pick. A step with an answer is a part of its own.
CREATE TABLE traffic_summary (
    conversation_id VARCHAR NOT NULL,
    conversation UBIGINT NOT NULL, -- a hash of that
    answered_step UBIGINT, -- marked_steps.step
    is_only_part BOOLEAN NOT NULL,
    service VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    prompt_version VARCHAR NOT NULL,
    agent VARCHAR NOT NULL,
    weight DOUBLE NOT NULL, -- of each step
    conversation_weight DOUBLE NOT NULL, -- 0 unless the hash kept the conversation whole
    day INTEGER NOT NULL,
    is_dated BOOLEAN NOT NULL,
    has_wrong_clock BOOLEAN NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    first_stored BIGINT NOT NULL,
    last_stored BIGINT NOT NULL,
    steps INTEGER NOT NULL,
    calls INTEGER NOT NULL, -- this and the next four count only steps that were recorded whole
    replies INTEGER NOT NULL, -- with no call
    tool_errors INTEGER NOT NULL,
    flagged INTEGER NOT NULL, -- by p_error from before the judge
    decisions INTEGER NOT NULL, -- that made a call or were flagged
    prelabelled INTEGER NOT NULL,
    retried INTEGER NOT NULL,
    judge_read INTEGER NOT NULL,
    judge_picked INTEGER NOT NULL, -- at random
    judge_expansion DOUBLE NOT NULL, -- the stored steps that those picks stand for
    arrival BIGINT NOT NULL, -- orders parts that start at the same time
    first_revision BIGINT NOT NULL, -- these three let a query skip most of `steps` and `prelabels`
    first_change BIGINT,
    last_change BIGINT
);

-- The same for each tool, with `is_only_part` among that tool's rows. Steps with no call are under '(none)'.
CREATE TABLE tool_summary (
    conversation_id VARCHAR NOT NULL,
    conversation UBIGINT NOT NULL,
    answered_step UBIGINT,
    is_only_part BOOLEAN NOT NULL,
    tool VARCHAR NOT NULL,
    other_tools VARCHAR[], -- that its steps called too, if any
    service VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    prompt_version VARCHAR NOT NULL,
    agent VARCHAR NOT NULL,
    weight DOUBLE NOT NULL,
    conversation_weight DOUBLE NOT NULL,
    day INTEGER NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    last_stored BIGINT NOT NULL,
    steps INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    replies INTEGER NOT NULL,
    tool_errors INTEGER NOT NULL,
    prelabelled INTEGER NOT NULL,
    judge_read INTEGER NOT NULL,
    judge_picked INTEGER NOT NULL,
    judge_expansion DOUBLE NOT NULL,
    arrival BIGINT NOT NULL
);

-- The few steps that are in a cluster or have an answer: a pick, or a label by a person or a rule.
CREATE TABLE marked_steps (
    step_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL,
    step UBIGINT NOT NULL, -- hashes of those two
    conversation UBIGINT NOT NULL,
    arrival BIGINT NOT NULL,
    time BIGINT NOT NULL,
    day INTEGER NOT NULL,
    stored_at BIGINT NOT NULL,
    service VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    prompt_version VARCHAR NOT NULL,
    agent VARCHAR NOT NULL,
    tools VARCHAR[] NOT NULL,
    thread BIGINT NOT NULL,
    message_count INTEGER NOT NULL,
    output BIGINT NOT NULL,
    weight DOUBLE NOT NULL,
    made_call BOOLEAN NOT NULL,
    is_incomplete BOOLEAN NOT NULL,
    has_answer BOOLEAN NOT NULL,
    verdict VARCHAR, -- this and the next two are of the label that stands, if it is a person's or a rule's
    source VARCHAR,
    classes VARCHAR[],
    by_rule BOOLEAN, -- a rule labelled it, even if a person has since overruled that
    first_label BIGINT, -- the number of the first by a person
    draw_id INTEGER,
    found_by VARCHAR, -- 'person', 'rule' or 'model' if it is a fault or a suspect
    mistakes STRUCT(called VARCHAR, due VARCHAR)[],
    p_error DOUBLE, -- the rest are from its pre-label and its examination
    unjudged_p_error DOUBLE,
    judge_chance DOUBLE,
    error_class VARCHAR,
    cluster_id VARCHAR,
    check_name VARCHAR,
    subject VARCHAR,
    cause VARCHAR,
    is_policy BOOLEAN,
    found_class VARCHAR
);
