-- The money that the event brought, how much of it is credited, if any is, and to which response.
ALTER TABLE events ADD COLUMN value DOUBLE PRECISION;
ALTER TABLE events ADD COLUMN credited DOUBLE PRECISION;
ALTER TABLE events ADD COLUMN credited_to TEXT;
-- Whether a file gave the time with no offset.
ALTER TABLE events ADD COLUMN has_local_time BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX events_with_response ON events (user_id, moment) WHERE recommendation_id IS NOT NULL;

-- A new random number at each change to a placement or an experiment. A counter could repeat
-- after a restore.
ALTER TABLE state ADD COLUMN placements_stamp BIGINT NOT NULL DEFAULT 0;

-- Every change to a placement. `json` is NULL for a deletion.
CREATE TABLE placement_versions (
    name TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    json TEXT,
    -- Whether it is the latest, and no deletion.
    is_live BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (name, version)
);
CREATE INDEX live_placements ON placement_versions (name) WHERE is_live;

-- The generations that placements and running experiments name, which are therefore kept.
CREATE TABLE held_generations (generation BIGINT PRIMARY KEY, holder TEXT NOT NULL);

ALTER TABLE placement_counts ADD COLUMN purchases BIGINT NOT NULL DEFAULT 0;
ALTER TABLE placement_counts ADD COLUMN revenue DOUBLE PRECISION NOT NULL DEFAULT 0;

-- The days on which a placement served a user, and those whose responses led to a purchase. Bit n,
-- little-endian, is n days before `last_day`. `user_key` is the start of the SHA-256 of the id.
CREATE TABLE placement_users (
    user_key BIGINT NOT NULL,
    code BIGINT NOT NULL,
    last_day BIGINT NOT NULL,
    served BYTEA NOT NULL,
    bought BYTEA NOT NULL,
    PRIMARY KEY (user_key, code)
);
CREATE INDEX placement_users_by_day ON placement_users (last_day);

-- The sums of the table above. Each user is among the `last_` ones of one day alone, so those add
-- up to the distinct users of any period that ends today.
CREATE TABLE placement_user_counts (
    day BIGINT NOT NULL,
    code BIGINT NOT NULL,
    users BIGINT NOT NULL,
    last_users BIGINT NOT NULL,
    buyers BIGINT NOT NULL,
    last_buyers BIGINT NOT NULL,
    PRIMARY KEY (day, code)
);

CREATE TABLE experiments (
    -- At random, since it also seeds the split.
    id BIGINT PRIMARY KEY,
    -- NULL once it is deleted, until its users are gone too.
    name TEXT COLLATE "C" UNIQUE,
    placement TEXT NOT NULL,
    json TEXT NOT NULL,
    -- The arms' shares, as a JSON array.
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
    -- False for one who has not been served yet, but has a visitor's arm or a purchase.
    is_counted BOOLEAN NOT NULL,
    clicked BOOLEAN NOT NULL,
    bought BOOLEAN NOT NULL,
    revenue DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (experiment, user_key)
);

-- The sums of the table above, which outlast it.
CREATE TABLE experiment_arms (
    experiment BIGINT NOT NULL,
    arm BIGINT NOT NULL,
    users BIGINT NOT NULL,
    clickers BIGINT NOT NULL,
    buyers BIGINT NOT NULL,
    revenue DOUBLE PRECISION NOT NULL,
    revenue_squares DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (experiment, arm)
);

-- How often exploring has shown an item, and how often it was then clicked.
CREATE TABLE item_trials (
    item TEXT COLLATE "C" PRIMARY KEY,
    shown BIGINT NOT NULL,
    clicked BIGINT NOT NULL,
    tried_at BIGINT NOT NULL
);
CREATE INDEX item_trials_by_time ON item_trials (tried_at);
