-- One row. Every write transaction updates it, which puts revisions in commit order.
CREATE TABLE state (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    revision BIGINT NOT NULL DEFAULT 0,
    items BIGINT NOT NULL DEFAULT 0,
    active_generation BIGINT,
    -- Counts the moves of the pointer above, so that a job can tell whether it moved.
    activations BIGINT NOT NULL DEFAULT 0,
    rolled_back BOOLEAN NOT NULL DEFAULT FALSE,
    -- A hash of the files that `serve --items` imported last.
    served_files TEXT
);
INSERT INTO state (only_row) VALUES (1);

CREATE TABLE items (
    -- The order in which items first arrived.
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL UNIQUE,
    -- The size and a hash of `json`, so that paging and comparing need not read it.
    size BIGINT NOT NULL,
    digest BIGINT,
    -- NULL, as is `digest`, for a deleted item that a kept generation may still hold.
    json TEXT
);
CREATE INDEX deleted_items ON items (revision) WHERE digest IS NULL;

CREATE TABLE aliases (
    alias TEXT NOT NULL,
    item TEXT NOT NULL,
    PRIMARY KEY (alias, item)
) WITHOUT ROWID;
CREATE INDEX aliases_of_item ON aliases (item);

-- Every name that an attribute has ever had.
CREATE TABLE attribute_names (name TEXT PRIMARY KEY) WITHOUT ROWID;

-- A validated import that is not yet applied in full.
CREATE TABLE imports (
    spool TEXT PRIMARY KEY,
    applied_bytes BIGINT NOT NULL DEFAULT 0
);

-- Times are Unix milliseconds. `request`, `report`, `checkpoint` and `error` are JSON.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    status TEXT NOT NULL DEFAULT 'queued',
    request TEXT NOT NULL,
    label TEXT,
    -- The lease: a worker may write while `leased` is set and `attempt` is the one it claimed.
    attempt BIGINT NOT NULL DEFAULT 0,
    leased BOOLEAN NOT NULL DEFAULT FALSE,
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

-- A generation has the id of the job that built it.
CREATE TABLE generations (
    id BIGINT PRIMARY KEY,
    label TEXT UNIQUE,
    revision BIGINT NOT NULL,
    automatic BOOLEAN NOT NULL,
    -- `state.activations` when it last became active.
    activation BIGINT,
    summary TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
