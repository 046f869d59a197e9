-- What PostgreSQL needs for several machines, so that the same queries run on both. The schema in
-- migrations/postgres says what each is for.
ALTER TABLE state ADD COLUMN installation TEXT;
UPDATE state SET installation = lower(hex(randomblob(16)));

CREATE VIEW clock AS SELECT CAST(unixepoch('subsec') * 1000 AS BIGINT) AS now;

ALTER TABLE jobs ADD COLUMN worker TEXT;
ALTER TABLE jobs ADD COLUMN lease_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE generations ADD COLUMN files TEXT;

CREATE TABLE pins (
    id TEXT PRIMARY KEY,
    generation BIGINT NOT NULL,
    until BIGINT NOT NULL
);
