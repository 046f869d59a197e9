-- The schema in migrations/postgres says what each is for.
ALTER TABLE state ADD COLUMN activity BIGINT NOT NULL DEFAULT 0;

CREATE TABLE activity (
    number INTEGER PRIMARY KEY,
    json TEXT NOT NULL
);

CREATE TABLE departures (
    hash TEXT NOT NULL,
    until BIGINT NOT NULL,
    heir TEXT,
    PRIMARY KEY (hash, until)
) WITHOUT ROWID;
CREATE INDEX departures_by_heir ON departures (heir) WHERE heir IS NOT NULL;

CREATE TABLE placements (
    code BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    last_day BIGINT NOT NULL
);

CREATE TABLE placement_counts (
    day BIGINT NOT NULL,
    code BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    served BIGINT NOT NULL,
    clicked BIGINT NOT NULL,
    PRIMARY KEY (day, code, generation)
) WITHOUT ROWID;

CREATE TABLE clicks (recommendation_id TEXT PRIMARY KEY) WITHOUT ROWID;
