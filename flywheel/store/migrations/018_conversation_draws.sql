-- A draw of conversations has a pick for each step of them that it could take. The picks of one conversation lie
-- together, and share their probability, audit_probability and is_audit.
ALTER TABLE draws ADD COLUMN unit VARCHAR DEFAULT 'steps'; -- or 'conversations': what the budget counts
ALTER TABLE draws ADD COLUMN steps_per_unit DOUBLE DEFAULT 1; -- as expected before the draw
-- The faults that p_error predicted in all that the draw could pick, less the same as estimated from its picks.
ALTER TABLE draws ADD COLUMN prediction_gap DOUBLE;
