-- The migration of this name in migrations/postgres says what each is for.
ALTER TABLE events ADD COLUMN is_from_browser BOOLEAN NOT NULL DEFAULT FALSE;

CREATE TABLE trusting_placements (code BIGINT PRIMARY KEY);

CREATE TABLE token_secrets (signing TEXT PRIMARY KEY, earlier TEXT);
INSERT INTO token_secrets (signing) VALUES (lower(hex(randomblob(32))));
