-- Times are Unix milliseconds. Keys that are text sort by their bytes, as they do in SQLite.

-- One row. Writers change it under one lock, which puts revisions in commit order.
CREATE TABLE state (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    -- Tells this database from others, in data dirs, the object store and recommendation ids.
    installation TEXT NOT NULL DEFAULT replace(gen_random_uuid()::text, '-', ''),
    revision BIGINT NOT NULL DEFAULT 0,
    items BIGINT NOT NULL DEFAULT 0,
    events BIGINT NOT NULL DEFAULT 0,
    -- The last number given to an event on its arrival.
    arrivals BIGINT NOT NULL DEFAULT 0,
    -- The number of the last row of `activity`.
    activity BIGINT NOT NULL DEFAULT 0,
    active_generation BIGINT,
    -- Counts the moves of the pointer above, so that a job can tell whether it moved.
    activations BIGINT NOT NULL DEFAULT 0,
    rolled_back BOOLEAN NOT NULL DEFAULT FALSE,
    -- Hashes of the files that `serve --items` and `--events` imported last.
    served_files TEXT,
    served_events TEXT
);
INSERT INTO state (only_row) VALUES (1);

-- Leases go by this clock alone, so the machines' own need not agree.
CREATE VIEW clock AS SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT AS now;

CREATE TABLE items (
    -- The order in which items first arrived.
    position BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id TEXT COLLATE "C" NOT NULL UNIQUE,
    revision BIGINT NOT NULL UNIQUE,
    -- The size and a hash of `json`, so that paging and comparing need not read it.
    size BIGINT NOT NULL,
    digest BIGINT,
    -- NULL, as is `digest`, for a deleted item that a kept generation may still hold.
    json TEXT
);
CREATE INDEX deleted_items ON items (revision) WHERE digest IS NULL;

CREATE TABLE aliases (
    alias TEXT COLLATE "C" NOT NULL,
    item TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (alias, item)
);
CREATE INDEX aliases_of_item ON aliases (item);

-- Every name that an attribute has ever had.
CREATE TABLE attribute_names (name TEXT COLLATE "C" PRIMARY KEY);

CREATE TABLE events (
    user_id TEXT COLLATE "C" NOT NULL,
    -- The time. With none, that of the user's previous row in the same import, or the least value.
    moment BIGINT NOT NULL,
    arrival BIGINT NOT NULL,
    item TEXT COLLATE "C" NOT NULL,
    time BIGINT,
    kind TEXT,
    weight DOUBLE PRECISION,
    basket TEXT,
    id TEXT COLLATE "C",
    recommendation_id TEXT,
    -- A hash of the content, and how many identical events came before.
    digest BIGINT NOT NULL,
    occurrence BIGINT NOT NULL,
    PRIMARY KEY (user_id, moment, arrival)
);
CREATE UNIQUE INDEX events_by_content ON events (user_id, digest, occurrence);
CREATE UNIQUE INDEX events_by_id ON events (id) WHERE id IS NOT NULL;

-- The latest events without their users, in commit order, for the popular list. A row holds many,
-- and its number counts all up to its last.
CREATE TABLE activity (
    number BIGINT PRIMARY KEY,
    json TEXT NOT NULL
);

-- A user, by the SHA-256 of the id, whose events up to a time went to an heir, or were erased.
CREATE TABLE departures (
    hash TEXT COLLATE "C" NOT NULL,
    until BIGINT NOT NULL,
    heir TEXT COLLATE "C",
    PRIMARY KEY (hash, until)
);
CREATE INDEX departures_by_heir ON departures (heir) WHERE heir IS NOT NULL;

-- A recommendation id carries a placement as its code. Days count from 1970.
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
);

-- The responses that are counted as clicked. Ids sort by their day.
CREATE TABLE clicks (recommendation_id TEXT COLLATE "C" PRIMARY KEY);

-- A validated import that is not yet applied in full. Its spool is in `import_parts`, so that any
-- machine can complete it once `touched_at` shows that nobody is.
CREATE TABLE imports (
    number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    spool TEXT NOT NULL UNIQUE,
    touched_at BIGINT NOT NULL
);

CREATE TABLE import_parts (
    spool TEXT NOT NULL,
    -- Where in the spool it ends.
    bytes BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    lines TEXT NOT NULL,
    PRIMARY KEY (spool, bytes)
);

-- `request`, `report`, `checkpoint` and `error` are JSON.
CREATE TABLE jobs (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    status TEXT NOT NULL DEFAULT 'queued',
    request TEXT NOT NULL,
    label TEXT,
    evaluates BOOLEAN NOT NULL DEFAULT FALSE,
    -- The lease: a worker may write while `leased` is set and `attempt` is the one it claimed.
    attempt BIGINT NOT NULL DEFAULT 0,
    leased BOOLEAN NOT NULL DEFAULT FALSE,
    -- The data dir whose worker claimed it last. Others may claim it from `lease_until` on.
    worker TEXT,
    lease_until BIGINT NOT NULL DEFAULT 0,
    activations_at_start BIGINT,
    crashes BIGINT NOT NULL DEFAULT 0,
    crashes_without_progress BIGINT NOT NULL DEFAULT 0,
    progress_at_crash DOUBLE PRECISION NOT NULL DEFAULT 0,
    progress DOUBLE PRECISION NOT NULL DEFAULT 0,
    report TEXT NOT NULL DEFAULT '{}',
    checkpoint TEXT NOT NULL DEFAULT '{}',
    generation BIGINT,
    activated BOOLEAN NOT NULL DEFAULT FALSE,
    error TEXT,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    finished_at BIGINT
);
CREATE INDEX jobs_by_status ON jobs (status);

-- What an attempt at a job has put in the object store for any worker to encode.
CREATE TABLE chunks (
    job BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    number BIGINT NOT NULL,
    -- 'open', 'claimed' or 'done'.
    status TEXT NOT NULL DEFAULT 'open',
    worker TEXT,
    PRIMARY KEY (job, attempt, number)
);
CREATE INDEX open_chunks ON chunks (job, attempt, number) WHERE status = 'open';

-- A generation has the id of the job that built it.
CREATE TABLE generations (
    id BIGINT PRIMARY KEY,
    label TEXT UNIQUE,
    revision BIGINT NOT NULL,
    automatic BOOLEAN NOT NULL,
    -- `state.activations` when it last became active.
    activation BIGINT,
    summary TEXT NOT NULL,
    -- As JSON, the size and hash of each file in the object store. NULL if it is in none.
    files TEXT,
    created_at BIGINT NOT NULL
);

-- A generation that is being fetched, which clean-up therefore leaves in the object store.
CREATE TABLE pins (
    id TEXT PRIMARY KEY,
    generation BIGINT NOT NULL,
    until BIGINT NOT NULL
);

-- The servers and workers that are running, as each last told of itself.
CREATE TABLE members (
    data_dir TEXT NOT NULL,
    role TEXT NOT NULL,
    name TEXT NOT NULL,
    generation BIGINT,
    revision BIGINT,
    activity BIGINT,
    seen_at BIGINT NOT NULL,
    PRIMARY KEY (data_dir, role)
);
