-- What intake counts and remembers.
SELECT 1;
