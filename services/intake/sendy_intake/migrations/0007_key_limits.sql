ALTER TABLE accounts
    ADD IF NOT EXISTS pause_reason text NOT NULL DEFAULT '',
    ADD IF NOT EXISTS resumed_at timestamptz;

ALTER TABLE api_keys
    ADD IF NOT EXISTS expires_at timestamptz,
    ADD IF NOT EXISTS domains text[] NOT NULL DEFAULT '{}',  -- empty: all of the account's
    ADD IF NOT EXISTS hint text NOT NULL DEFAULT '',
    ADD IF NOT EXISTS last_used_at timestamptz,
    ADD IF NOT EXISTS created_by text NOT NULL DEFAULT '',  -- a key's id, 'operator', or empty if not known
    DROP CONSTRAINT api_keys_scope_check,
    ADD CONSTRAINT api_keys_scope_check CHECK (scope IN ('full', 'send', 'read'));
CREATE INDEX IF NOT EXISTS api_keys_by_maker ON api_keys (created_by);

-- A leak may come to light after its key, or one in between, was revoked. So who made whom is kept.
CREATE TABLE IF NOT EXISTS revoked_keys (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    name text NOT NULL,
    scope text NOT NULL,
    created_by text NOT NULL,
    revoked_at timestamptz NOT NULL DEFAULT now(),
    leaked_at timestamptz,
    canceling boolean NOT NULL DEFAULT false  -- it leaked, and jobs of it may yet be queued
);
CREATE INDEX IF NOT EXISTS revoked_keys_by_maker ON revoked_keys (created_by);
CREATE INDEX IF NOT EXISTS revoked_keys_canceling ON revoked_keys (account_id) WHERE canceling;

-- By trigger, so that a release which knows no `revoked_keys` breaks no line of descent.
CREATE OR REPLACE FUNCTION keep_revoked_keys() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO revoked_keys (id, account_id, name, scope, created_by)
    SELECT id, account_id, name, scope, created_by FROM removed ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER keys_revoked AFTER DELETE ON api_keys REFERENCING OLD TABLE AS removed
    FOR EACH STATEMENT EXECUTE FUNCTION keep_revoked_keys();
