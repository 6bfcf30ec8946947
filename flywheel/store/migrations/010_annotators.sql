-- The name under which each account of the review tool votes, so that a renamed account stays one voter.
CREATE TABLE annotators (account VARCHAR NOT NULL, author VARCHAR NOT NULL);
