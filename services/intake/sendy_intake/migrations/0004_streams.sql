ALTER TABLE accounts ADD IF NOT EXISTS bulk_rate_clear_at timestamptz NOT NULL DEFAULT now();

CREATE TABLE IF NOT EXISTS streams (
    id uuid NOT NULL,  -- for the order of the list
    account_id uuid REFERENCES accounts,
    name text,
    kind text NOT NULL DEFAULT 'transactional'
        CHECK (kind = 'transactional' OR (kind = 'bulk' AND name <> 'default')),
    viewable boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (account_id, name)
);
