-- Addresses are in lower case, with the domain in ASCII.
CREATE TABLE entries (
    account_id uuid,
    address text,
    id uuid NOT NULL,
    reason text NOT NULL CHECK (reason IN ('hard_bounce', 'complaint', 'manual')),
    job_id uuid,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (address, account_id)
);
CREATE INDEX entries_newest ON entries (account_id, id);

-- Outlives the entry, so that a repeated event does not undo a removal.
CREATE TABLE causes (
    job_id uuid,
    reason text,
    PRIMARY KEY (job_id, reason)
);

CREATE TABLE blocks (
    id uuid PRIMARY KEY,
    address text NOT NULL,
    account_id uuid,  -- null for all accounts
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX blocks_once ON blocks (address, coalesce(account_id::text, ''));
