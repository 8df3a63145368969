-- A claim that was never committed made no job, and its caller was told to retry.
DELETE FROM submissions WHERE state <> 'committed';
ALTER TABLE submissions DROP state;

-- Every submission and every stop locks its account's row here, which puts them in one order.
CREATE TABLE balances (
    account_id uuid PRIMARY KEY,
    granted bigint DEFAULT 0,  -- null until `sendy migrate` has copied the account's grants from billing
    taken bigint NOT NULL DEFAULT 0,
    low_at integer CHECK (low_at > 0),
    rate_limit integer NOT NULL DEFAULT 0 CHECK (rate_limit >= 0),
    -- When the jobs let through so far will have been paid off at that rate.
    rate_clear_at timestamptz NOT NULL DEFAULT now(),
    bulk_rate_clear_at timestamptz NOT NULL DEFAULT now(),
    stop_count integer NOT NULL DEFAULT 0,
    CONSTRAINT never_overdrawn CHECK (taken <= granted)
) WITH (fillfactor = 20);
INSERT INTO balances (account_id, granted, taken, rate_limit, rate_clear_at, bulk_rate_clear_at)
SELECT id, NULL, coalesce(taken, 0), rate_limit, rate_clear_at, bulk_rate_clear_at
FROM accounts LEFT JOIN (
    SELECT account_id AS id, count(*) AS taken FROM jobs WHERE status <> 'failed' GROUP BY 1
) counted USING (id);
ALTER TABLE accounts DROP rate_limit, DROP rate_clear_at, DROP bulk_rate_clear_at, DROP resumed_at,
    ADD auto_paused boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT accounts_have_balances FOREIGN KEY (id) REFERENCES balances;
UPDATE accounts SET pause_reason = '' WHERE NOT paused AND pause_reason <> '';
UPDATE accounts SET auto_paused = true WHERE paused AND pause_reason LIKE 'Paused automatically:%';
DROP FUNCTION count_afresh CASCADE;
DELETE FROM domain_shares WHERE account_id IN (SELECT id FROM accounts WHERE closed_at IS NOT NULL);

-- A take-back that was refused is kept too, so that a late copy of the request cannot succeed.
CREATE TABLE grants (
    id uuid PRIMARY KEY,
    account_id uuid NOT NULL,
    amount integer NOT NULL,
    reference text NOT NULL,
    refused boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX grants_once ON grants (account_id, reference) WHERE NOT refused;

-- A stop covers the jobs that were made before it: those whose `stops_before` is under its `number`.
ALTER TABLE jobs ADD stops_before integer NOT NULL DEFAULT 0, ADD error_cause text;
INSERT INTO stops (id, account_id, domain)
SELECT gen_random_uuid(), account_id, '' FROM revoked_keys WHERE canceling GROUP BY account_id;
ALTER TABLE stops ADD number integer, ADD reason text CHECK (reason IN ('purge', 'transfer', 'leak')),
    ADD in_flight uuid[] NOT NULL DEFAULT '{}';  -- the jobs that a transfer passes over, since they were not queued
UPDATE stops SET
    reason = CASE WHEN domain IS NULL THEN 'purge' WHEN domain = '' THEN 'leak' ELSE 'transfer' END,
    domain = nullif(domain, ''),
    number = (SELECT count(*) FROM stops earlier WHERE earlier.account_id = stops.account_id
        AND (earlier.stopped_at, earlier.id) <= (stops.stopped_at, stops.id));
UPDATE jobs SET stops_before = (
    SELECT count(*) FROM stops WHERE stops.account_id = jobs.account_id AND stopped_at < jobs.updated_at)
WHERE ended_at IS NULL AND account_id IN (SELECT account_id FROM stops);
UPDATE balances SET stop_count = (SELECT count(*) FROM stops WHERE stops.account_id = balances.account_id)
WHERE account_id IN (SELECT account_id FROM stops);
ALTER TABLE stops DROP id, DROP stopped_at, ALTER reason SET NOT NULL, ADD PRIMARY KEY (account_id, number);
UPDATE jobs SET error_cause = 'block'
WHERE error_code = 'recipient_suppressed' AND error_message ILIKE '%contact support%';
DROP INDEX jobs_due;

-- The `Date` to send in place of the stored one, after the email was moved to another time.
ALTER TABLE emails ADD redated_to timestamptz;
ALTER TABLE lanes ADD bulk boolean NOT NULL DEFAULT false;
ALTER TABLE lanes RENAME held_until TO backed_off_until;
DROP FUNCTION add_email_tags, erase_email_tags CASCADE;

-- A row without an account may hold anybody's events. With one owner for all rows that wait, they stay in order.
UPDATE outbox SET account_id = '00000000-0000-0000-0000-000000000000'
WHERE EXISTS (SELECT FROM outbox WHERE account_id IS NULL);
ALTER TABLE outbox ALTER account_id SET NOT NULL;
-- Every write to a job names this column, so no earlier release can change one.
ALTER TABLE outbox RENAME size TO event_count;

-- A key with limits was stored with a prefix before its hash.
UPDATE api_keys SET sha256 = substring(sha256 FROM length(sha256) - 31) WHERE length(sha256) > 32;
ALTER TABLE api_keys RENAME sha256 TO secret_sha256;
DROP FUNCTION keep_revoked_keys CASCADE;
-- `tracing`: it leaked, and the keys that came from it may not all be revoked yet.
ALTER TABLE revoked_keys DROP canceling, ADD tracing boolean NOT NULL DEFAULT false;
CREATE INDEX revoked_keys_tracing ON revoked_keys (id) WHERE tracing;

ALTER TABLE domains ADD subdomains boolean NOT NULL DEFAULT false,
    ADD problems jsonb NOT NULL DEFAULT '{}',  -- by purpose, the `kind` and `text` of what the last check found wrong
    ADD next_selector text, ADD next_public_key text, ADD sealed_next_private_key bytea,
    ADD CONSTRAINT whole_next_key CHECK (num_nulls(next_selector, next_public_key, sealed_next_private_key) IN (0, 3));
UPDATE domains SET subdomains = true WHERE id IN (SELECT domain_id FROM covering_domains);
UPDATE domains SET next_selector = n.selector, next_public_key = n.public_key,
    sealed_next_private_key = n.sealed_private_key
FROM next_dkim_keys n WHERE domain_id = id;
UPDATE domains SET problems = (
    SELECT coalesce(jsonb_object_agg(key, jsonb_build_object('text', value, 'kind', CASE
        WHEN value LIKE 'DNS gave no answer about%' THEN 'unanswered'
        WHEN value LIKE 'There is no %' THEN 'missing' ELSE 'wrong' END)), '{}')
    FROM jsonb_each_text(p.problems))
FROM dns_problems p WHERE domain_id = id;
DROP TABLE covering_domains, next_dkim_keys, dns_problems;
CREATE INDEX domains_by_labels ON domains (cardinality(string_to_array(name, '.')))
    WHERE status IN ('verified', 'unverified');

-- A count of the jobs of some UTC days, less their figures. One statement sees both at one moment, so this is exact
-- while jobs change.
DROP VIEW missing_figures;
CREATE FUNCTION missing_figures(first_day date, last_day date) RETURNS SETOF daily_figures LANGUAGE sql STABLE AS $$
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
            FROM jobs WHERE ended_at >= first_day::timestamp AT TIME ZONE 'UTC'
                AND ended_at < (last_day + 1)::timestamp AT TIME ZONE 'UTC' GROUP BY 1, 2, 3
            UNION ALL
            SELECT account_id, day, stream,
                -accepted, -failed, -delivered, -soft_bounced, -bounced, -complained, -unsubscribed
            FROM daily_figures
            UNION ALL
            SELECT account_id, (ended_at AT TIME ZONE 'UTC')::date, stream,
                -accepted, -failed, -delivered, -soft_bounced, -bounced, -complained, -unsubscribed
            FROM figure_changes
        ) parts WHERE day BETWEEN first_day AND last_day GROUP BY 1, 2, 3
    ) sums
    WHERE (accepted, failed, delivered, soft_bounced, bounced, complained, unsubscribed) <> (0, 0, 0, 0, 0, 0, 0)
$$;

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
    FROM missing_figures('-infinity', 'infinity');
    GET DIAGNOSTICS mended = ROW_COUNT;
    RETURN mended;
END $$;
