ALTER TABLE accounts ADD IF NOT EXISTS paused_at timestamptz;
ALTER TABLE domains ADD IF NOT EXISTS previous_selector text, ADD IF NOT EXISTS rotated_at timestamptz;
ALTER TABLE templates ADD IF NOT EXISTS preview_variables jsonb;
CREATE INDEX IF NOT EXISTS revoked_keys_by_account ON revoked_keys (account_id, id);
