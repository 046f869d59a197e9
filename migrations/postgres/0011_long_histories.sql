-- The users whose events are too many to read for each request. Replicas keep a summary of them,
-- which holds for as long as `version` stays the same.
CREATE TABLE long_histories (
    user_id TEXT COLLATE "C" PRIMARY KEY,
    version BIGINT NOT NULL
);

-- The events that those users have got since, in the order in which they were stored.
CREATE TABLE long_history_additions (
    number BIGINT GENERATED ALWAYS AS IDENTITY,
    user_id TEXT COLLATE "C" NOT NULL REFERENCES long_histories ON DELETE CASCADE,
    moment BIGINT NOT NULL,
    arrival BIGINT NOT NULL,
    PRIMARY KEY (user_id, number)
);

CREATE FUNCTION add_to_long_histories() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO long_history_additions (user_id, moment, arrival)
    SELECT user_id, moment, arrival FROM added JOIN long_histories USING (user_id);
    RETURN NULL;
END $$;

-- A summary cannot take an event out again, so any other change ends it.
CREATE FUNCTION end_long_history() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM long_histories WHERE user_id IN (OLD.user_id, NEW.user_id);
    RETURN NULL;
END $$;

CREATE TRIGGER events_added AFTER INSERT ON events REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION add_to_long_histories();

CREATE TRIGGER event_deleted AFTER DELETE ON events
FOR EACH ROW EXECUTE FUNCTION end_long_history();

CREATE TRIGGER event_changed AFTER UPDATE ON events FOR EACH ROW
WHEN ((OLD.user_id, OLD.moment, OLD.item, OLD.time, OLD.kind, OLD.weight)
    IS DISTINCT FROM (NEW.user_id, NEW.moment, NEW.item, NEW.time, NEW.kind, NEW.weight))
EXECUTE FUNCTION end_long_history();
