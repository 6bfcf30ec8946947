-- What scrubbing remembers, as keyed hashes.
SELECT 1;
