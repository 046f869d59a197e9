-- Whether the event was sent over HTTP. NULL if that is not known.
ALTER TABLE events ADD COLUMN is_live BOOLEAN;
CREATE INDEX events_by_basket ON events (user_id, basket) WHERE basket IS NOT NULL;

-- The event was stored by the transaction that took `state.activity` to this number or past it.
ALTER TABLE events ADD COLUMN log_offset BIGINT NOT NULL DEFAULT 0;
-- Taken from `state.arrivals` by the transaction that last moved the event to another user.
ALTER TABLE events ADD COLUMN merge_number BIGINT;
CREATE INDEX events_by_merge ON events (merge_number) WHERE merge_number IS NOT NULL;

-- If set, the tombstone covers only the times from here to `until`.
ALTER TABLE departures ADD COLUMN since BIGINT;

-- That of the last imported file with ratings, as in 1-5.
ALTER TABLE state ADD COLUMN rating_scale TEXT;
