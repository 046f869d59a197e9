-- Whether a browser reported the event, and the shop has not confirmed it.
ALTER TABLE events ADD COLUMN is_from_browser BOOLEAN NOT NULL DEFAULT FALSE;

-- The codes of the placements that count such a value.
CREATE TABLE trusting_placements (code BIGINT PRIMARY KEY);

-- One row: the secret that signs browsers' tokens, and the one before it, whose tokens still hold.
CREATE TABLE token_secrets (signing TEXT PRIMARY KEY, earlier TEXT);
INSERT INTO token_secrets (signing)
VALUES (replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', ''));
