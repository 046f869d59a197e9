-- The migration of this name in migrations/postgres says what each is for.
ALTER TABLE events ADD COLUMN value DOUBLE PRECISION;
ALTER TABLE events ADD COLUMN credited DOUBLE PRECISION;
ALTER TABLE events ADD COLUMN credited_to TEXT;
ALTER TABLE events ADD COLUMN has_local_time BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX events_with_response ON events (user_id, moment) WHERE recommendation_id IS NOT NULL;

ALTER TABLE state ADD COLUMN placements_stamp BIGINT NOT NULL DEFAULT 0;

CREATE TABLE placement_versions (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    json TEXT,
    is_live BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (name, version)
);
CREATE INDEX live_placements ON placement_versions (name) WHERE is_live;

CREATE TABLE held_generations (generation BIGINT PRIMARY KEY, holder TEXT NOT NULL);

ALTER TABLE placement_counts ADD COLUMN purchases BIGINT NOT NULL DEFAULT 0;
ALTER TABLE placement_counts ADD COLUMN revenue DOUBLE PRECISION NOT NULL DEFAULT 0;

CREATE TABLE placement_users (
    user_key BIGINT NOT NULL,
    code BIGINT NOT NULL,
    last_day BIGINT NOT NULL,
    served BLOB NOT NULL,
    bought BLOB NOT NULL,
    PRIMARY KEY (user_key, code)
) WITHOUT ROWID;
CREATE INDEX placement_users_by_day ON placement_users (last_day);

CREATE TABLE placement_user_counts (
    day BIGINT NOT NULL,
    code BIGINT NOT NULL,
    users BIGINT NOT NULL,
    last_users BIGINT NOT NULL,
    buyers BIGINT NOT NULL,
    last_buyers BIGINT NOT NULL,
    PRIMARY KEY (day, code)
) WITHOUT ROWID;

CREATE TABLE experiments (
    id BIGINT PRIMARY KEY,
    name TEXT UNIQUE,
    placement TEXT NOT NULL,
    json TEXT NOT NULL,
    shares TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    stopped_at BIGINT,
    kept TEXT,
    has_users BOOLEAN NOT NULL DEFAULT TRUE
);

CREATE TABLE experiment_users (
    experiment BIGINT NOT NULL,
    user_key BIGINT NOT NULL,
    arm BIGINT NOT NULL,
    is_counted BOOLEAN NOT NULL,
    clicked BOOLEAN NOT NULL,
    bought BOOLEAN NOT NULL,
    revenue DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (experiment, user_key)
) WITHOUT ROWID;

CREATE TABLE experiment_arms (
    experiment BIGINT NOT NULL,
    arm BIGINT NOT NULL,
    users BIGINT NOT NULL,
    clickers BIGINT NOT NULL,
    buyers BIGINT NOT NULL,
    revenue DOUBLE PRECISION NOT NULL,
    revenue_squares DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (experiment, arm)
) WITHOUT ROWID;

CREATE TABLE item_trials (
    item TEXT PRIMARY KEY,
    shown BIGINT NOT NULL,
    clicked BIGINT NOT NULL,
    tried_at BIGINT NOT NULL
);
CREATE INDEX item_trials_by_time ON item_trials (tried_at);
