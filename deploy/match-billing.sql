-- Makes billing's books agree with intake's jobs, after the two were restored to different moments.
-- Run it with psql on intake's database, with every service stopped. See docs/operations.md.
-- It changes billing alone, in one transaction, and changes nothing where the two already agree.
\set ON_ERROR_STOP on
\copy (SELECT id, account_id, status, (ended_at AT TIME ZONE 'UTC')::date FROM jobs) TO 'sendy-jobs.tsv'

\connect :billing
BEGIN;
CREATE TEMPORARY TABLE jobs (id uuid PRIMARY KEY, account_id uuid, status text, ended_on date);
\copy jobs (id, account_id, status, ended_on) FROM 'sendy-jobs.tsv'
\! rm sendy-jobs.tsv
ANALYZE jobs;

-- A submission that intake has as half done must start again, not find its credits already held.
UPDATE reservations SET cancelled = true WHERE NOT cancelled AND NOT EXISTS (SELECT FROM jobs WHERE id = job_ids[1]);
DELETE FROM holds WHERE NOT EXISTS (SELECT FROM jobs WHERE id = job_id);
INSERT INTO holds (job_id, account_id, state)
SELECT id, account_id, CASE status WHEN 'accepted' THEN 'charged' WHEN 'failed' THEN 'released' ELSE 'held' END
FROM jobs
ON CONFLICT (job_id) DO UPDATE SET state = excluded.state WHERE holds.state <> excluded.state;

TRUNCATE daily_usage;
INSERT INTO daily_usage (account_id, day, accepted)
SELECT account_id, ended_on, count(*) FROM jobs WHERE status = 'accepted' GROUP BY account_id, ended_on;

INSERT INTO balances (account_id) SELECT DISTINCT account_id FROM jobs ON CONFLICT DO NOTHING;
CREATE TEMPORARY TABLE recount AS
SELECT account_id, granted, reserved, used, greatest(reserved + used - granted, 0) AS shortfall FROM (
    SELECT account_id, granted,
        count(*) FILTER (WHERE state = 'held') AS reserved, count(*) FILTER (WHERE state = 'charged') AS used
    FROM balances LEFT JOIN holds USING (account_id) GROUP BY account_id
) counted;

UPDATE balances b
SET granted = r.granted + shortfall, reserved = r.reserved, used = r.used,
    available = r.granted + shortfall - r.reserved - r.used
FROM recount r WHERE b.account_id = r.account_id;

-- A balance cannot go below zero, so credits spent from a grant that billing has lost are lent, and listed.
INSERT INTO grants (id, account_id, amount, reference)
SELECT (lpad(to_hex((extract(epoch FROM now()) * 1000)::bigint), 12, '0')  -- a UUIDv7
        || '7' || right(replace(gen_random_uuid()::text, '-', ''), 19))::uuid,
    account_id, shortfall, 'lent at restore ' || now()
FROM recount WHERE shortfall > 0
RETURNING account_id, amount AS credits_lent;
COMMIT;
