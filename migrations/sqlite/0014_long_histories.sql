-- The migration of this name in migrations/postgres says what each is for.
CREATE TABLE long_histories (
    user_id TEXT PRIMARY KEY,
    version BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE long_history_additions (
    number INTEGER PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES long_histories ON DELETE CASCADE,
    moment BIGINT NOT NULL,
    arrival BIGINT NOT NULL
);
CREATE INDEX long_history_additions_by_user ON long_history_additions (user_id, number);

CREATE TRIGGER event_added AFTER INSERT ON events
WHEN EXISTS (SELECT 1 FROM long_histories WHERE user_id = NEW.user_id)
BEGIN
    INSERT INTO long_history_additions (user_id, moment, arrival)
    VALUES (NEW.user_id, NEW.moment, NEW.arrival);
END;

CREATE TRIGGER event_deleted AFTER DELETE ON events
BEGIN
    DELETE FROM long_histories WHERE user_id = OLD.user_id;
END;

CREATE TRIGGER event_changed AFTER UPDATE OF user_id, moment, item, time, kind, weight ON events
WHEN (OLD.user_id, OLD.moment, OLD.item, OLD.time, OLD.kind, OLD.weight)
    IS NOT (NEW.user_id, NEW.moment, NEW.item, NEW.time, NEW.kind, NEW.weight)
BEGIN
    DELETE FROM long_histories WHERE user_id IN (OLD.user_id, NEW.user_id);
END;
