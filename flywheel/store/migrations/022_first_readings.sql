-- 0.1.0 read some rows otherwise than we do now, so their hashes differ when the same row comes again.
ALTER TABLE chat_rows ADD COLUMN is_first_reading BOOLEAN DEFAULT true;
