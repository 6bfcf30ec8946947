-- Each choice of the judge's examples. The newest is in force.
CREATE TABLE judge_editions (edition INTEGER NOT NULL, examples INTEGER NOT NULL, chosen_at TIMESTAMP NOT NULL);

-- No text is copied: an example is read from its step and its label for each run of the judge.
CREATE TABLE judge_examples (edition INTEGER NOT NULL, step_id VARCHAR NOT NULL, conversation_id VARCHAR NOT NULL);
