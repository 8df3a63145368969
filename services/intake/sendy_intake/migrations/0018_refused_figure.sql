ALTER TABLE streams ADD paused_at timestamptz;

-- A bounce rate is of the mail that left, and `failed` has both such mail and mail that never did.
ALTER TABLE daily_figures ADD refused bigint NOT NULL DEFAULT 0;
ALTER TABLE figure_changes ADD refused bigint NOT NULL DEFAULT 0;
INSERT INTO figure_changes (account_id, stream, template, ended_at, refused, accepted, failed, delivered, soft_bounced,
    bounced, complained, unsubscribed)
SELECT account_id, stream, coalesce((SELECT template FROM emails WHERE id = email_id), ''),
    date_trunc('day', ended_at, 'UTC'), count(*), 0, 0, 0, 0, 0, 0, 0
FROM jobs WHERE status = 'failed' AND delivery_status IN ('bounced', 'complained') GROUP BY 1, 2, 3, 4;

CREATE OR REPLACE FUNCTION count_job_changes() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM new_jobs WHERE ended_at IS NOT NULL) THEN
        RETURN NULL;
    END IF;
    INSERT INTO figure_changes (account_id, stream, template, ended_at, accepted, failed, delivered, soft_bounced,
        bounced, complained, unsubscribed, opened, clicked, refused, real_sent, real_bounced, real_complained)
    SELECT * FROM (
        SELECT account_id, stream, coalesce((SELECT template FROM emails WHERE id = email_id), ''),
            date_trunc('milliseconds', ended_at),
            sum(sign * (status = 'accepted')::int) AS accepted,
            sum(sign * (status = 'failed')::int) AS failed,
            sum(sign * (delivery_status = 'delivered')::int) AS delivered,
            sum(sign * (delivery_status = 'soft_bounced')::int) AS soft_bounced,
            sum(sign * (delivery_status = 'bounced')::int) AS bounced,
            sum(sign * (delivery_status = 'complained')::int) AS complained,
            sum(sign * unsubscribed::int) AS unsubscribed,
            sum(sign * (opened_at IS NOT NULL)::int) AS opened,
            sum(sign * (clicked_at IS NOT NULL)::int) AS clicked,
            sum(sign * (status = 'failed' AND delivery_status IN ('bounced', 'complained'))::int) AS refused,
            sum(sign * (is_real AND (status = 'accepted' OR delivery_status IN ('bounced', 'complained')))::int),
            sum(sign * (is_real AND delivery_status = 'bounced')::int),
            sum(sign * (is_real AND delivery_status = 'complained')::int)
        FROM (
            SELECT 1 AS sign, account_id, email_id, stream, ended_at, status, delivery_status, unsubscribed, opened_at,
                clicked_at, recipient_key
            FROM new_jobs
            UNION ALL
            SELECT -1, account_id, email_id, stream, ended_at, status, delivery_status, unsubscribed, opened_at,
                clicked_at, recipient_key
            FROM old_jobs
        ) versions, LATERAL (SELECT recipient_key NOT LIKE '%@simulator.test' AS is_real) recipient
        WHERE ended_at IS NOT NULL GROUP BY 1, 2, 3, 4
    ) changes
    -- An erasure changes only `recipient_key`, and so counts for nothing.
    WHERE (accepted, failed, delivered, soft_bounced, bounced, complained, unsubscribed, opened, clicked, refused)
        <> (0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    RETURN NULL;
END $$;

-- A count of the jobs of some UTC days, less their figures. One statement sees both at one moment, so this is exact
-- while jobs change.
CREATE OR REPLACE FUNCTION missing_figures(first_day date, last_day date) RETURNS SETOF daily_figures
    LANGUAGE sql STABLE AS $$
    SELECT * FROM (
        SELECT account_id, day, stream, sum(accepted)::bigint AS accepted, sum(failed)::bigint AS failed,
            sum(delivered)::bigint AS delivered, sum(soft_bounced)::bigint AS soft_bounced,
            sum(bounced)::bigint AS bounced, sum(complained)::bigint AS complained,
            sum(unsubscribed)::bigint AS unsubscribed, template,
            sum(opened)::bigint AS opened, sum(clicked)::bigint AS clicked, sum(refused)::bigint AS refused
        FROM (
            SELECT account_id, (ended_at AT TIME ZONE 'UTC')::date AS day, stream,
                coalesce((SELECT template FROM emails WHERE emails.id = email_id), '') AS template,
                count(*) FILTER (WHERE status = 'accepted') AS accepted,
                count(*) FILTER (WHERE status = 'failed') AS failed,
                count(*) FILTER (WHERE delivery_status = 'delivered') AS delivered,
                count(*) FILTER (WHERE delivery_status = 'soft_bounced') AS soft_bounced,
                count(*) FILTER (WHERE delivery_status = 'bounced') AS bounced,
                count(*) FILTER (WHERE delivery_status = 'complained') AS complained,
                count(*) FILTER (WHERE unsubscribed) AS unsubscribed,
                count(opened_at) AS opened, count(clicked_at) AS clicked,
                count(*) FILTER (WHERE status = 'failed' AND delivery_status IN ('bounced', 'complained')) AS refused
            FROM jobs WHERE ended_at >= first_day::timestamp AT TIME ZONE 'UTC'
                AND ended_at < (last_day + 1)::timestamp AT TIME ZONE 'UTC' GROUP BY 1, 2, 3, 4
            UNION ALL
            SELECT account_id, day, stream, template,
                -accepted, -failed, -delivered, -soft_bounced, -bounced, -complained, -unsubscribed, -opened, -clicked,
                -refused
            FROM daily_figures
            UNION ALL
            SELECT account_id, (ended_at AT TIME ZONE 'UTC')::date, stream, template,
                -accepted, -failed, -delivered, -soft_bounced, -bounced, -complained, -unsubscribed, -opened, -clicked,
                -refused
            FROM figure_changes
        ) parts WHERE day BETWEEN first_day AND last_day GROUP BY account_id, day, stream, template
    ) sums
    WHERE (accepted, failed, delivered, soft_bounced, bounced, complained, unsubscribed, opened, clicked, refused)
        <> (0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
$$;

-- Adds what is missing, and returns how many rows of figures that changed. It locks no job.
CREATE OR REPLACE FUNCTION recount_figures() RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    mended bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('recount_figures'));  -- two at once would both add it
    INSERT INTO figure_changes (account_id, stream, template, ended_at, accepted, failed, delivered, soft_bounced,
        bounced, complained, unsubscribed, opened, clicked, refused)
    SELECT account_id, stream, template, day::timestamp AT TIME ZONE 'UTC', accepted, failed, delivered, soft_bounced,
        bounced, complained, unsubscribed, opened, clicked, refused
    FROM missing_figures('-infinity', 'infinity');
    GET DIAGNOSTICS mended = ROW_COUNT;
    RETURN mended;
END $$;
