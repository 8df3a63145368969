ALTER TABLE deliveries ALTER job_id DROP NOT NULL;  -- an account event has none

-- Not a column of `endpoints`, since release 0.1.0 has prepared statements that select all of those.
CREATE TABLE IF NOT EXISTS retired_secrets (
    id uuid PRIMARY KEY,
    endpoint_id uuid NOT NULL REFERENCES endpoints ON DELETE CASCADE,
    sealed_secret bytea NOT NULL,
    signs_until timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS retired_secrets_by_endpoint ON retired_secrets (endpoint_id);

CREATE TABLE IF NOT EXISTS erased_jobs (
    job_id uuid PRIMARY KEY,
    erased_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX IF NOT EXISTS erased_jobs_oldest ON erased_jobs (erased_at);
