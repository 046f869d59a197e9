-- One of 'reindex', 'train' and 'evaluate'.
ALTER TABLE jobs ADD COLUMN kind TEXT NOT NULL DEFAULT 'reindex';
UPDATE jobs SET kind = 'evaluate' WHERE evaluates;
ALTER TABLE jobs DROP COLUMN evaluates;
