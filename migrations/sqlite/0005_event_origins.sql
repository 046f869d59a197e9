-- The migration of this name in migrations/postgres says what each is for.
ALTER TABLE events ADD COLUMN is_live BOOLEAN;
CREATE INDEX events_by_basket ON events (user_id, basket) WHERE basket IS NOT NULL;

ALTER TABLE events ADD COLUMN log_offset BIGINT NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN merge_number BIGINT;
CREATE INDEX events_by_merge ON events (merge_number) WHERE merge_number IS NOT NULL;

ALTER TABLE departures ADD COLUMN since BIGINT;

ALTER TABLE state ADD COLUMN rating_scale TEXT;
