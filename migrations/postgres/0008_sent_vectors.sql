-- The vectors of PUT /v1/vectors.
CREATE TABLE sent_vectors (
    -- The checksums of the model's table that the vector was sent for.
    table_key TEXT COLLATE "C" NOT NULL,
    -- An item's id, or a name that no item had yet.
    name TEXT COLLATE "C" NOT NULL,
    -- Little-endian f32, with the bias last if one was sent.
    vector BYTEA NOT NULL,
    PRIMARY KEY (table_key, name)
);
