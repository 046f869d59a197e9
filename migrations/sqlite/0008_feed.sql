-- What the servers share about the feed of `serve --items`.
CREATE TABLE feed (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    -- The data dir whose server is refreshing it.
    holder TEXT,
    -- When the next refresh is due. During one, that is when the holder's lease ends.
    due_at BIGINT NOT NULL DEFAULT 0,
    -- As JSON, how to know the version that was last imported. It has no URL.
    imported TEXT,
    problem TEXT
);
INSERT INTO feed (only_row) VALUES (1);
