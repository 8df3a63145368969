-- None of these is a column of `domains`, since release 0.1.0 has prepared statements that select all of those.

-- The domains that cover their subdomains.
CREATE TABLE covering_domains (
    domain_id uuid PRIMARY KEY REFERENCES domains ON DELETE CASCADE
);

CREATE TABLE domain_shares (
    id uuid PRIMARY KEY,
    domain_id uuid NOT NULL REFERENCES domains ON DELETE CASCADE,
    account_id uuid NOT NULL,  -- accounts are closed but never deleted
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (domain_id, account_id)
);
CREATE INDEX domain_shares_by_account ON domain_shares (account_id, id);

-- A key that waits for its record to be published.
CREATE TABLE next_dkim_keys (
    domain_id uuid PRIMARY KEY REFERENCES domains ON DELETE CASCADE,
    selector text NOT NULL,
    public_key text NOT NULL,
    sealed_private_key bytea NOT NULL
);
