ALTER TABLE jobs
    ADD spared_attempts integer NOT NULL DEFAULT 0,
    ADD unclear_refusals integer NOT NULL DEFAULT 0,
    ADD first_unclear_at timestamptz,
    ADD waits_for text[];
CREATE INDEX jobs_waiting ON jobs (next_attempt_at) WHERE waits_for IS NOT NULL;

ALTER TABLE providers ADD gets_dkim_keys boolean NOT NULL DEFAULT false;
