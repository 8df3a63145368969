CREATE TABLE endpoints (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL,
    url text NOT NULL,
    events text[] NOT NULL,
    sealed_secret bytea NOT NULL,
    sealed_old_secret bytea,
    old_secret_until timestamptz,
    enabled boolean NOT NULL DEFAULT true,
    -- It gets no event from before this, however far behind the consumer is.
    enabled_at timestamptz NOT NULL DEFAULT now(),
    disabled_reason text NOT NULL DEFAULT '',
    -- The first failure since the last success.
    failing_since timestamptz,
    -- Its deliveries may be too many for one request to delete, so the row stays until they are pruned.
    deleted boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    CHECK (NOT (deleted AND enabled))
);
CREATE INDEX endpoints_by_account ON endpoints (account_id, id);
CREATE INDEX endpoints_deleted ON endpoints (id) WHERE deleted;

CREATE TABLE deliveries (
    id uuid PRIMARY KEY,
    webhook_id uuid NOT NULL REFERENCES endpoints ON DELETE CASCADE,
    event_id uuid NOT NULL,
    event_type text NOT NULL,
    job_id uuid NOT NULL,
    event bytea NOT NULL,
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'succeeded', 'failed')),
    attempts integer NOT NULL DEFAULT 0,
    response_status integer NOT NULL DEFAULT 0,
    error text NOT NULL DEFAULT '',
    last_attempt_at timestamptz,
    -- During an attempt this is the end of its lease, so a replica that dies loses nothing.
    next_attempt_at timestamptz DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (event_id, webhook_id),
    CHECK ((status = 'pending') = (next_attempt_at IS NOT NULL))
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);
CREATE INDEX deliveries_log ON deliveries (webhook_id, status, id);
CREATE INDEX deliveries_due ON deliveries (webhook_id, next_attempt_at) WHERE next_attempt_at IS NOT NULL;
