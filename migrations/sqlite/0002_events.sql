ALTER TABLE state ADD COLUMN events BIGINT NOT NULL DEFAULT 0;
-- The last number given to an event on its arrival.
ALTER TABLE state ADD COLUMN arrivals BIGINT NOT NULL DEFAULT 0;
-- A hash of the files that `serve --events` imported last.
ALTER TABLE state ADD COLUMN served_events TEXT;

ALTER TABLE jobs ADD COLUMN evaluates BOOLEAN NOT NULL DEFAULT FALSE;

-- The key is the order of a history, so requests and jobs read each one in a single sweep.
CREATE TABLE events (
    user_id TEXT NOT NULL,
    -- The time. With none, that of the user's previous row in the same import, or the least value.
    moment BIGINT NOT NULL,
    arrival BIGINT NOT NULL,
    item TEXT NOT NULL,
    -- Unix milliseconds.
    time BIGINT,
    kind TEXT,
    weight DOUBLE PRECISION,
    basket TEXT,
    id TEXT,
    recommendation_id TEXT,
    -- A hash of the content, and how many identical events came before.
    digest BIGINT NOT NULL,
    occurrence BIGINT NOT NULL,
    PRIMARY KEY (user_id, moment, arrival)
) WITHOUT ROWID;
-- The user leads, so that an import sorted by user writes each page of the index once.
CREATE UNIQUE INDEX events_by_content ON events (user_id, digest, occurrence);
CREATE UNIQUE INDEX events_by_id ON events (id) WHERE id IS NOT NULL;
