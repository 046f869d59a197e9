-- Set by `nextup demo`, whose events and clicks are simulated.
ALTER TABLE state ADD COLUMN is_demo BOOLEAN NOT NULL DEFAULT FALSE;

-- The counts of `state` in each minute in which they changed. After a day, an hour keeps its last.
CREATE TABLE totals (
    minute BIGINT PRIMARY KEY,
    items BIGINT NOT NULL,
    events BIGINT NOT NULL
);

CREATE TABLE statistics (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    -- As JSON, what the last re-index counted among the events.
    census TEXT,
    -- `recommended_items` holds the ids whose level is at least this.
    sample_level BIGINT NOT NULL DEFAULT 0,
    sampled_since BIGINT NOT NULL
);
INSERT INTO statistics (only_row, sampled_since) SELECT 1, now FROM clock;

-- A sample of the items that have been recommended. An id's level is the number of zeros that its
-- hash starts with.
CREATE TABLE recommended_items (
    item TEXT COLLATE "C" PRIMARY KEY,
    level BIGINT NOT NULL
);

-- The latest imports of each kind, as JSON.
CREATE TABLE import_history (
    number BIGINT PRIMARY KEY,
    kind TEXT NOT NULL,
    json TEXT NOT NULL
);
