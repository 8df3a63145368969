-- A constant default rewrites no row.
ALTER TABLE accounts
    ADD IF NOT EXISTS providers text[] NOT NULL DEFAULT '{}',
    ADD IF NOT EXISTS bulk_providers text[] NOT NULL DEFAULT '{}';
ALTER TABLE emails ADD IF NOT EXISTS to_count smallint;  -- how many of its jobs are `to`; null: all
ALTER TABLE jobs ADD IF NOT EXISTS stream text NOT NULL DEFAULT 'default';
ALTER TABLE outbox ADD IF NOT EXISTS account_id uuid;  -- null: the row may hold several accounts' events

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

CREATE TABLE IF NOT EXISTS providers (
    name text,
    dispatcher text,
    position integer NOT NULL,
    kind text NOT NULL,
    is_default boolean NOT NULL,
    state text NOT NULL,
    last_error text NOT NULL,
    last_error_at timestamptz,
    reported_at timestamptz NOT NULL,
    PRIMARY KEY (name, dispatcher)
);

CREATE TABLE IF NOT EXISTS lanes (
    account_id uuid,
    stream text,
    due_at timestamptz,  -- null while nothing is queued
    held_until timestamptz NOT NULL DEFAULT '-infinity',
    served_at timestamptz NOT NULL DEFAULT '-infinity',
    version bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (account_id, stream)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
CREATE INDEX IF NOT EXISTS lanes_due ON lanes (due_at) WHERE due_at IS NOT NULL;

-- Whoever queues a job adds a row here and touches no lane, so no submission waits for a lane's lock.
CREATE TABLE IF NOT EXISTS lane_wakeups (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    stream text NOT NULL,
    due_at timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);

-- By trigger, so that a release which knows no lanes, or an operator's own UPDATE, strands no job.
CREATE OR REPLACE FUNCTION wake_lanes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_LEVEL = 'ROW' THEN
        INSERT INTO lane_wakeups (account_id, stream, due_at) VALUES (NEW.account_id, NEW.stream, NEW.next_attempt_at);
    ELSE
        INSERT INTO lane_wakeups (account_id, stream, due_at)
        SELECT account_id, stream, min(next_attempt_at) FROM added WHERE status = 'queued' GROUP BY 1, 2;
    END IF;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER jobs_added AFTER INSERT ON jobs REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION wake_lanes();
CREATE OR REPLACE TRIGGER job_requeued AFTER UPDATE ON jobs FOR EACH ROW
    WHEN (NEW.status = 'queued' AND NEW.next_attempt_at IS DISTINCT FROM OLD.next_attempt_at)
    EXECUTE FUNCTION wake_lanes();
