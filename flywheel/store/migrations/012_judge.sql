-- Each conversation takes part in one random draw for each version of the judge.
CREATE TABLE judge_draws (
    conversation_id VARCHAR NOT NULL,
    version VARCHAR NOT NULL,
    probability DOUBLE NOT NULL, -- of being picked by that draw
    is_picked BOOLEAN NOT NULL
);

-- One row for each window of a conversation that was sent to the judge or written to a batch file.
CREATE TABLE judge_requests (
    request_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL,
    version VARCHAR NOT NULL,
    step_ids VARCHAR[] NOT NULL, -- the steps to judge
    step_numbers INTEGER[] NOT NULL, -- what the request calls them
    state VARCHAR NOT NULL, -- sent, exported, answered, unreadable, cut, failed or refused
    asked_at TIMESTAMP NOT NULL,
    input_tokens BIGINT NOT NULL, -- these two are estimates until the server reports them
    output_tokens BIGINT NOT NULL,
    is_shortened BOOLEAN NOT NULL, -- a text was too long for a window, and lost its middle
    dropped INTEGER NOT NULL -- findings that failed their checks
);

-- What each version of the judge said of each step that it read. A step with a dropped finding has no row.
CREATE TABLE judgements (
    step_id VARCHAR NOT NULL,
    conversation_id VARCHAR NOT NULL,
    version VARCHAR NOT NULL,
    confidence DOUBLE NOT NULL, -- that the step is a fault; 0 if the judge did not mark it
    marks VARCHAR NOT NULL, -- JSON
    judged_at TIMESTAMP NOT NULL
);

-- Names no conversation, so that an erasure gives no budget back.
CREATE TABLE judge_spending (day DATE NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE NOT NULL);
