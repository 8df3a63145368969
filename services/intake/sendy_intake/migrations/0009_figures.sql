-- Serialised AccountEvents that Kafka does not have yet.
CREATE TABLE IF NOT EXISTS account_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    events bytea[] NOT NULL
);

ALTER TABLE jobs ADD IF NOT EXISTS unsubscribed boolean NOT NULL DEFAULT false;
-- Only jobs that ended after this count towards an automatic pause.
ALTER TABLE accounts ADD IF NOT EXISTS counted_since timestamptz NOT NULL DEFAULT now();

-- The figures are the sum of this table and the next.
CREATE TABLE IF NOT EXISTS daily_figures (
    account_id uuid,
    day date,
    stream text,
    accepted bigint NOT NULL,
    failed bigint NOT NULL,
    delivered bigint NOT NULL,
    soft_bounced bigint NOT NULL,
    bounced bigint NOT NULL,
    complained bigint NOT NULL,
    unsubscribed bigint NOT NULL,
    PRIMARY KEY (account_id, day, stream)
) WITH (fillfactor = 70);
CREATE INDEX IF NOT EXISTS daily_figures_by_day ON daily_figures (day DESC, account_id, stream);

-- Whoever changes a job adds a row here and touches no total, so nothing on the send path waits for one's lock.
CREATE TABLE IF NOT EXISTS figure_changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id uuid NOT NULL,
    stream text NOT NULL,
    ended_at timestamptz NOT NULL,
    accepted bigint NOT NULL,
    failed bigint NOT NULL,
    delivered bigint NOT NULL,
    soft_bounced bigint NOT NULL,
    bounced bigint NOT NULL,
    complained bigint NOT NULL,
    unsubscribed bigint NOT NULL,
    -- Without simulator mail, for `recent_outcomes`.
    real_sent bigint NOT NULL DEFAULT 0,
    real_bounced bigint NOT NULL DEFAULT 0,
    real_complained bigint NOT NULL DEFAULT 0
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);

-- The jobs that a provider took or bounced, from `since` to the end of that hour.
CREATE TABLE IF NOT EXISTS recent_outcomes (
    account_id uuid,
    since timestamptz,
    jobs bigint NOT NULL,
    bounced bigint NOT NULL,
    complained bigint NOT NULL,
    PRIMARY KEY (account_id, since)
) WITH (fillfactor = 70);

-- By trigger, so that a change and its count commit together, whichever release makes the change.
CREATE OR REPLACE FUNCTION count_job_changes() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM new_jobs WHERE ended_at IS NOT NULL) THEN
        RETURN NULL;
    END IF;
    INSERT INTO figure_changes (account_id, stream, ended_at, accepted, failed, delivered, soft_bounced, bounced,
        complained, unsubscribed, real_sent, real_bounced, real_complained)
    SELECT * FROM (
        SELECT account_id, stream, date_trunc('milliseconds', ended_at),
            sum(sign * (status = 'accepted')::int) AS accepted,
            sum(sign * (status = 'failed')::int) AS failed,
            sum(sign * (delivery_status = 'delivered')::int) AS delivered,
            sum(sign * (delivery_status = 'soft_bounced')::int) AS soft_bounced,
            sum(sign * (delivery_status = 'bounced')::int) AS bounced,
            sum(sign * (delivery_status = 'complained')::int) AS complained,
            sum(sign * unsubscribed::int) AS unsubscribed,
            sum(sign * (is_real AND (status = 'accepted' OR delivery_status IN ('bounced', 'complained')))::int),
            sum(sign * (is_real AND delivery_status = 'bounced')::int),
            sum(sign * (is_real AND delivery_status = 'complained')::int)
        FROM (
            SELECT 1 AS sign, account_id, stream, ended_at, status, delivery_status, unsubscribed, recipient_key
            FROM new_jobs
            UNION ALL
            SELECT -1, account_id, stream, ended_at, status, delivery_status, unsubscribed, recipient_key
            FROM old_jobs
        ) versions, LATERAL (SELECT recipient_key NOT LIKE '%@simulator.test' AS is_real) recipient
        WHERE ended_at IS NOT NULL GROUP BY 1, 2, 3
    ) changes
    -- An erasure changes only `recipient_key`, and so counts for nothing.
    WHERE (accepted, failed, delivered, soft_bounced, bounced, complained, unsubscribed) <> (0, 0, 0, 0, 0, 0, 0);
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER jobs_counted AFTER UPDATE ON jobs REFERENCING OLD TABLE AS old_jobs NEW TABLE AS new_jobs
    FOR EACH STATEMENT EXECUTE FUNCTION count_job_changes();

CREATE OR REPLACE FUNCTION count_afresh() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.pause_reason = '';
    NEW.counted_since = clock_timestamp();
    RETURN NEW;
END $$;
CREATE OR REPLACE TRIGGER account_resumed BEFORE UPDATE OF paused ON accounts FOR EACH ROW
    WHEN (OLD.paused AND NOT NEW.paused) EXECUTE FUNCTION count_afresh();

-- A count of the jobs, less the figures. One statement sees both at one moment, so this is exact while jobs change.
CREATE OR REPLACE VIEW missing_figures AS
    SELECT * FROM (
        SELECT account_id, day, stream, sum(accepted)::bigint AS accepted, sum(failed)::bigint AS failed,
            sum(delivered)::bigint AS delivered, sum(soft_bounced)::bigint AS soft_bounced,
            sum(bounced)::bigint AS bounced, sum(complained)::bigint AS complained,
            sum(unsubscribed)::bigint AS unsubscribed
        FROM (
            SELECT account_id, (ended_at AT TIME ZONE 'UTC')::date AS day, stream,
                count(*) FILTER (WHERE status = 'accepted') AS accepted,
                count(*) FILTER (WHERE status = 'failed') AS failed,
                count(*) FILTER (WHERE delivery_status = 'delivered') AS delivered,
                count(*) FILTER (WHERE delivery_status = 'soft_bounced') AS soft_bounced,
                count(*) FILTER (WHERE delivery_status = 'bounced') AS bounced,
                count(*) FILTER (WHERE delivery_status = 'complained') AS complained,
                count(*) FILTER (WHERE unsubscribed) AS unsubscribed
            FROM jobs WHERE ended_at IS NOT NULL GROUP BY 1, 2, 3
            UNION ALL
            SELECT account_id, day, stream,
                -accepted, -failed, -delivered, -soft_bounced, -bounced, -complained, -unsubscribed
            FROM daily_figures
            UNION ALL
            SELECT account_id, (ended_at AT TIME ZONE 'UTC')::date, stream,
                -accepted, -failed, -delivered, -soft_bounced, -bounced, -complained, -unsubscribed
            FROM figure_changes
        ) parts GROUP BY 1, 2, 3
    ) sums
    WHERE (accepted, failed, delivered, soft_bounced, bounced, complained, unsubscribed) <> (0, 0, 0, 0, 0, 0, 0);

-- Adds what is missing, and returns how many rows of figures that changed. It locks no job.
CREATE OR REPLACE FUNCTION recount_figures() RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    mended bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('recount_figures'));  -- two at once would both add it
    INSERT INTO figure_changes (account_id, stream, ended_at, accepted, failed, delivered, soft_bounced, bounced,
        complained, unsubscribed)
    SELECT account_id, stream, day::timestamp AT TIME ZONE 'UTC', accepted, failed, delivered, soft_bounced, bounced,
        complained, unsubscribed
    FROM missing_figures;
    GET DIAGNOSTICS mended = ROW_COUNT;
    RETURN mended;
END $$;
