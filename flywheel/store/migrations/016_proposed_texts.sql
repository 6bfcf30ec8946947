-- The words of a proposed reply with no call, and how much a verdict on it would decide. The lowest is asked first.
ALTER TABLE proposals ADD COLUMN text VARCHAR;
ALTER TABLE proposals ADD COLUMN urgency INTEGER DEFAULT 3;
