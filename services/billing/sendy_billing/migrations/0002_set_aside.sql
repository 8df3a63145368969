CREATE TABLE IF NOT EXISTS set_aside_events (
    id uuid PRIMARY KEY,
    payload bytea NOT NULL,
    payload_sha256 bytea NOT NULL UNIQUE,
    reason text NOT NULL,
    event_id text NOT NULL,
    event_type text NOT NULL,
    job_id text NOT NULL,
    account_id text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
