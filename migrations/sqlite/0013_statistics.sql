-- The migration of this name in migrations/postgres says what each is for.
ALTER TABLE state ADD COLUMN is_demo BOOLEAN NOT NULL DEFAULT FALSE;

CREATE TABLE totals (
    minute INTEGER PRIMARY KEY,
    items BIGINT NOT NULL,
    events BIGINT NOT NULL
);

CREATE TABLE statistics (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    census TEXT,
    sample_level BIGINT NOT NULL DEFAULT 0,
    sampled_since BIGINT NOT NULL
);
INSERT INTO statistics (only_row, sampled_since) SELECT 1, now FROM clock;

CREATE TABLE recommended_items (
    item TEXT PRIMARY KEY,
    level BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE import_history (
    number INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    json TEXT NOT NULL
);
