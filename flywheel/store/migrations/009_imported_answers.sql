-- When each person gave their newest imported answer on a step, so that an older export cannot undo it.
CREATE TABLE imported_answers (step_id VARCHAR NOT NULL, author VARCHAR NOT NULL, answered_at TIMESTAMP NOT NULL);
