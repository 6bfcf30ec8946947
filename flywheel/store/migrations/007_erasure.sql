-- Pseudonyms of erased users and conversations, which keep their late spans out.
CREATE TABLE kept_out (pseudonym VARCHAR NOT NULL, erased_at TIMESTAMP NOT NULL);

-- Users and conversations whose erasure was asked for and has not reached every file of the workspace yet.
CREATE TABLE pending_erasures (pseudonym VARCHAR NOT NULL);

-- Steps whose records the review tool must still delete, or show again with their new text.
CREATE TABLE pending_records (step VARCHAR NOT NULL, is_erased BOOLEAN NOT NULL);
