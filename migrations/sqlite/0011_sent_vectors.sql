-- The vectors of PUT /v1/vectors.
CREATE TABLE sent_vectors (
    -- The checksums of the model's table that the vector was sent for.
    table_key TEXT NOT NULL,
    -- An item's id, or a name that no item had yet.
    name TEXT NOT NULL,
    -- Little-endian f32, with the bias last if one was sent.
    vector BLOB NOT NULL,
    PRIMARY KEY (table_key, name)
);
