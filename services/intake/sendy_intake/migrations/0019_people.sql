ALTER TABLE api_keys
    DROP CONSTRAINT api_keys_scope_check,
    ADD CONSTRAINT api_keys_scope_check CHECK (scope IN ('full', 'send', 'read', 'support'));

CREATE TABLE members (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    email text NOT NULL,
    role text NOT NULL CHECK (role IN ('admin', 'support', 'viewer')),
    created_at timestamptz NOT NULL DEFAULT now(),
    last_signed_in_at timestamptz,
    UNIQUE (email, account_id)
);
CREATE INDEX members_newest ON members (account_id, id);

CREATE TABLE operators (
    id uuid PRIMARY KEY,
    email text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    last_signed_in_at timestamptz
);

CREATE TABLE admin_keys (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    secret_sha256 bytea NOT NULL UNIQUE,
    hint text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- One with neither a member nor an operator was made with a key.
CREATE TABLE sign_ins (
    secret_sha256 bytea PRIMARY KEY,
    member_id uuid REFERENCES members ON DELETE CASCADE,
    operator_id uuid REFERENCES operators ON DELETE CASCADE,
    expires_at timestamptz NOT NULL,
    CHECK (member_id IS NULL OR operator_id IS NULL)
);

CREATE TABLE audit_entries (
    id uuid PRIMARY KEY,
    time timestamptz NOT NULL,
    actor text NOT NULL,
    actor_type text NOT NULL,
    actor_name text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    detail text NOT NULL,
    ip text NOT NULL,
    outcome text NOT NULL CHECK (outcome IN ('done', 'unknown', 'refused')),
    count integer NOT NULL DEFAULT 1,
    counted_hour timestamptz  -- only for refused sign-ins
);
CREATE UNIQUE INDEX audit_entries_counted ON audit_entries (counted_hour, target, ip, actor)
    WHERE counted_hour IS NOT NULL;
CREATE INDEX audit_entries_by_actor ON audit_entries (lower(actor), id);
CREATE INDEX audit_entries_by_actor_name ON audit_entries (lower(actor_name), id);
CREATE INDEX audit_entries_by_action ON audit_entries (lower(action), id);

-- Whose logs show an entry. One call by the operator can concern many accounts.
CREATE TABLE audit_accounts (
    account_id uuid NOT NULL,
    entry_id uuid NOT NULL REFERENCES audit_entries ON DELETE CASCADE,
    PRIMARY KEY (account_id, entry_id)
);
CREATE INDEX audit_accounts_by_entry ON audit_accounts (entry_id);

ALTER TABLE accounts
    ADD retention_days integer NOT NULL DEFAULT 0 CHECK (retention_days >= 0),
    ADD closure_announced boolean NOT NULL DEFAULT false,
    ADD erasing boolean NOT NULL DEFAULT false,
    ADD erased_at timestamptz;

-- The jobs that retention has yet to erase.
CREATE INDEX jobs_to_erase ON jobs (account_id, ended_at) WHERE ended_at IS NOT NULL AND recipient_key <> '';

-- Earlier releases kept a row for SMTP mail that had no key. Nothing can replay it.
DELETE FROM submissions WHERE key_space = 'none';
