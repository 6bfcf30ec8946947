-- The judge reads more of some versions and weeks than of others, so comparisons need these.
ALTER TABLE prelabels ADD COLUMN unjudged_p_error DOUBLE; -- null unless the judge has read some step
ALTER TABLE prelabels ADD COLUMN judge_chance DOUBLE; -- of its random pick; 0 if read out of doubt, null if not read

ALTER TABLE judge_requests ADD COLUMN fewest_tokens BIGINT DEFAULT 0; -- a server that counts fewer has dropped input
