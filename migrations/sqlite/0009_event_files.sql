-- The latest files of events that were imported, by a hash of their rows.
CREATE TABLE event_files (
    digest TEXT PRIMARY KEY,
    -- As JSON, the flags and the column of items that it was read by.
    reading TEXT NOT NULL,
    imported_at BIGINT NOT NULL
);
