-- The step came with a time that cannot be true. Its `time` is when it was stored, and no window ends at it.
ALTER TABLE steps ADD COLUMN has_wrong_clock BOOLEAN DEFAULT false;
UPDATE steps SET has_wrong_clock = true
WHERE started_at < TIMESTAMP '2015-01-01' OR epoch_us(started_at) > epoch_us(now()) + 3600000000;
-- A step from the far past that draws have passed over keeps its time, or it would count as audited by them.
UPDATE steps SET time = stored_at
WHERE has_wrong_clock AND (time > stored_at OR NOT EXISTS (FROM draws WHERE stored_by >= stored_at));
