CREATE TABLE accounts (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    paused boolean NOT NULL DEFAULT false,
    rate_limit integer NOT NULL DEFAULT 0 CHECK (rate_limit >= 0),
    -- When the jobs let through so far will have been paid off at that rate.
    rate_clear_at timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    closed_at timestamptz
);

CREATE TABLE api_keys (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    name text NOT NULL,
    scope text NOT NULL CHECK (scope IN ('full', 'send')),
    sha256 bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX api_keys_newest ON api_keys (account_id, id);

CREATE TABLE domains (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    name text NOT NULL,
    status text NOT NULL CHECK (status IN ('pending', 'verified', 'unverified', 'transferred')),
    trusted boolean NOT NULL DEFAULT false CHECK (NOT trusted OR status = 'verified'),
    token text NOT NULL,
    selector text NOT NULL,
    public_key text NOT NULL,
    sealed_private_key bytea NOT NULL,
    found text[] NOT NULL DEFAULT '{}',  -- the purposes of the records last seen
    created_at timestamptz NOT NULL DEFAULT now(),
    checked_at timestamptz,
    recheck_started_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (name, account_id)
);
CREATE UNIQUE INDEX domains_one_holder ON domains (name) WHERE status IN ('verified', 'unverified');
CREATE INDEX domains_newest ON domains (account_id, id);
CREATE INDEX domains_to_recheck ON domains (recheck_started_at)
    WHERE status IN ('verified', 'unverified') AND NOT trusted;

-- The tables of the send path have no foreign keys: one transaction writes all their rows together, and
-- checking each row would cost more than writing it.

CREATE TABLE submissions (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL,
    key_space text NOT NULL CHECK (key_space IN ('api', 'smtp', 'none')),
    key_sha256 bytea NOT NULL,
    fingerprint bytea NOT NULL,
    job_ids uuid[] NOT NULL,
    state text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'committed', 'aborted')),
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (key_sha256, account_id, key_space)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 50000);
CREATE INDEX submissions_unfinished ON submissions (id) WHERE state <> 'committed';

CREATE TABLE emails (
    id uuid PRIMARY KEY,
    job_ids uuid[] NOT NULL,
    sender text NOT NULL,
    domain text NOT NULL,
    envelope_sender text NOT NULL,
    subject text NOT NULL,
    message_id text NOT NULL,
    idempotency_key text NOT NULL,
    tags jsonb NOT NULL,
    request_id text NOT NULL,
    scheduled_at timestamptz
);
CREATE INDEX emails_by_key ON emails (idempotency_key) WHERE idempotency_key <> '';
CREATE INDEX emails_by_message_id ON emails (message_id);
CREATE INDEX emails_by_tag ON emails USING gin (tags jsonb_path_ops) WHERE tags <> '[]';

CREATE TABLE bodies (
    email_id uuid PRIMARY KEY,
    content bytea NOT NULL
) WITH (toast_tuple_target = 8160);
-- Not compressed: that costs more than the rest of the insert, and prevents reading a piece at a time.
ALTER TABLE bodies ALTER content SET STORAGE EXTERNAL;

CREATE TABLE jobs (
    id uuid PRIMARY KEY,
    email_id uuid NOT NULL,
    account_id uuid NOT NULL,
    recipient text NOT NULL,
    recipient_key text NOT NULL,
    size_bytes integer NOT NULL,
    status text NOT NULL DEFAULT 'queued',
    delivery_status text NOT NULL DEFAULT 'unknown',
    attempts integer NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    sequence integer NOT NULL DEFAULT 1,
    error_code text NOT NULL DEFAULT '',
    error_message text NOT NULL DEFAULT '',
    accepted_late boolean NOT NULL DEFAULT false,
    lease_token uuid,
    lease_expires_at timestamptz,
    next_attempt_at timestamptz,
    expires_at timestamptz,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    ended_at timestamptz,
    CONSTRAINT possible_job CHECK (
        num_nonnulls(next_attempt_at, lease_token, ended_at) = 1 AND CASE status
            WHEN 'queued' THEN next_attempt_at IS NOT NULL AND delivery_status = 'unknown'
            WHEN 'processing' THEN num_nonnulls(lease_token, lease_expires_at) = 2
            WHEN 'accepted' THEN ended_at IS NOT NULL
            WHEN 'failed' THEN ended_at IS NOT NULL AND error_code <> ''
            ELSE false
        END
    )
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 50000);
CREATE INDEX jobs_newest ON jobs (account_id, id);
CREATE INDEX jobs_by_recipient ON jobs (recipient_key, id);
CREATE INDEX jobs_due ON jobs (account_id, next_attempt_at) WHERE status = 'queued';
CREATE INDEX jobs_leased ON jobs (lease_expires_at) WHERE status = 'processing';
CREATE INDEX jobs_expiring ON jobs (expires_at) WHERE status = 'queued' AND expires_at IS NOT NULL;
CREATE INDEX jobs_failed ON jobs (account_id, id) WHERE status = 'failed';
CREATE INDEX jobs_by_delivery ON jobs (account_id, delivery_status, id) WHERE delivery_status <> 'unknown';

CREATE TABLE job_events (
    job_id uuid,
    sequence integer,
    id uuid NOT NULL,
    type text NOT NULL,
    status text NOT NULL,
    delivery_status text NOT NULL,
    error_code text NOT NULL,
    error_message text NOT NULL,
    provider text NOT NULL,
    detail text NOT NULL,
    time timestamptz NOT NULL,
    PRIMARY KEY (job_id, sequence)
);

-- Serialised JobEvents that Kafka does not have yet. A row holds up to 100 from one transaction.
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    size integer NOT NULL,
    events bytea[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000,
        vacuum_truncate = false);
ALTER TABLE outbox ALTER events SET STORAGE EXTERNAL;

-- A transfer or purge whose jobs have not all been failed yet. It covers the jobs queued at its moment.
CREATE TABLE stops (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL REFERENCES accounts,
    domain text,  -- null for a purge
    stopped_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
