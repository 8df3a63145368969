"""The statements that run for every event or post: queue deliveries, lease them, and record what happened."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from sendy_common.db.database import Queries, Row, records


@dataclass
class Target:
    id: str  # of the delivery
    webhook_id: str


@dataclass
class Fanout:
    event_id: str
    event_type: str
    job_id: str | None
    event: bytes
    targets: list[Target]


@dataclass
class Limits:
    """How many posts a replica may have open."""

    per_endpoint: int
    per_account: int
    shared: int
    reserve: int  # on top of `shared`: an account's nth open post may use 1/n of it


@dataclass
class Outcome:
    id: str  # of the delivery
    webhook_id: str
    attempts: int
    status: str
    response_status: int
    error: str
    delay_seconds: float | None


async def list_enabled_endpoints(db: Queries, account_ids: Iterable[str]) -> list[Row]:
    return await db.fetch(
        "SELECT id, account_id, events, enabled_at FROM endpoints WHERE account_id = ANY($1::uuid[]) AND enabled",
        list(account_ids),
    )


async def add(db: Queries, fanouts: Iterable[Fanout]) -> int:
    """Returns how many deliveries were new."""
    return await db.execute(
        """
        INSERT INTO deliveries (id, webhook_id, event_id, event_type, job_id, event)
        SELECT t.id, t.webhook_id, f.event_id, f.event_type, f.job_id, decode(f.event, 'base64')
        FROM json_to_recordset($1) AS f (event_id uuid, event_type text, job_id uuid, event text, targets json),
            json_to_recordset(f.targets) AS t (id uuid, webhook_id uuid)
        -- An endpoint that has just been deleted is no fault of the event's.
        WHERE EXISTS (SELECT FROM endpoints WHERE id = t.webhook_id FOR KEY SHARE)
        ORDER BY f.event_id, t.webhook_id
        ON CONFLICT DO NOTHING
        """,
        records(fanouts),
    )


async def lease(
    db: Queries,
    open_by_endpoint: Mapping[str, int],
    open_by_account: Mapping[str, int],
    limits: Limits,
    lease_seconds: float,
) -> list[Row]:
    """Starts an attempt at due deliveries. Accounts take turns, and so do the endpoints of each.

    A failing endpoint gets one post at a time, the last of the shared room, and none of the reserve.
    """
    return await db.fetch(
        """
        -- The endpoints that have pending deliveries, at one index probe each however long their backlogs are.
        WITH RECURSIVE waiting (webhook_id, next_attempt_at) AS (
            (SELECT webhook_id, next_attempt_at FROM deliveries WHERE next_attempt_at IS NOT NULL
             ORDER BY webhook_id, next_attempt_at LIMIT 1)
            UNION ALL
            SELECT n.webhook_id, n.next_attempt_at FROM waiting w CROSS JOIN LATERAL (
                SELECT webhook_id, next_attempt_at FROM deliveries
                WHERE next_attempt_at IS NOT NULL AND webhook_id > w.webhook_id
                ORDER BY webhook_id, next_attempt_at LIMIT 1
            ) n
        ),
        candidates AS (
            SELECT d.id, d.next_attempt_at, e.failing, e.account_open + row_number() OVER (
                PARTITION BY e.account_id ORDER BY e.failing, e.open + d.place, d.next_attempt_at
            ) AS turn
            FROM waiting w
            CROSS JOIN LATERAL (
                SELECT account_id, failing_since IS NOT NULL AS failing,
                    coalesce(($1::jsonb ->> id::text)::int, 0) AS open,
                    coalesce(($2::jsonb ->> account_id::text)::int, 0) AS account_open
                FROM endpoints WHERE id = w.webhook_id AND enabled LIMIT 1
            ) e
            CROSS JOIN LATERAL (
                SELECT id, next_attempt_at, row_number() OVER (ORDER BY next_attempt_at) AS place FROM (
                    SELECT id, next_attempt_at FROM deliveries
                    WHERE webhook_id = w.webhook_id AND next_attempt_at <= now()
                    ORDER BY next_attempt_at LIMIT greatest(0, least(
                        CASE WHEN e.failing THEN 1 ELSE $3::int END - e.open, $5::int + $6::int / (e.account_open + 1)
                    ))
                ) oldest
            ) d
            WHERE w.next_attempt_at <= now()
        ),
        in_turn AS (
            SELECT id, failing, turn, row_number() OVER (ORDER BY failing, turn, next_attempt_at) AS place
            FROM candidates WHERE turn <= $4::int
        ),
        due AS (
            SELECT d.id FROM in_turn t CROSS JOIN LATERAL (
                SELECT id, next_attempt_at FROM deliveries WHERE id = t.id LIMIT 1 FOR UPDATE SKIP LOCKED
            ) d
            WHERE t.place <= $5::int + CASE WHEN t.failing THEN 0 ELSE $6::int / t.turn END
                AND d.next_attempt_at <= now()  -- another replica may have leased it meanwhile
        ),
        leased AS (
            UPDATE deliveries SET attempts = attempts + 1, last_attempt_at = now(),
                next_attempt_at = now() + make_interval(secs => $7::float8)
            WHERE id = ANY(ARRAY(SELECT id FROM due))
            RETURNING id, webhook_id, event_type, job_id, event, attempts
        )
        SELECT l.id, l.webhook_id, l.event_type, l.event, l.attempts, e.account_id, e.url,
            e.sealed_secret || ARRAY(
                SELECT sealed_secret FROM retired_secrets WHERE endpoint_id = l.webhook_id AND signs_until > now()
            ) AS sealed_secrets,
            (SELECT keeps_recipient FROM erased_jobs WHERE job_id = l.job_id) AS keeps_recipient
        FROM leased l CROSS JOIN LATERAL (
            SELECT account_id, url, sealed_secret
            FROM endpoints WHERE id = l.webhook_id LIMIT 1
        ) e
        """,
        json.dumps(open_by_endpoint),
        json.dumps(open_by_account),
        limits.per_endpoint,
        limits.per_account,
        limits.shared - sum(open_by_account.values()),
        limits.reserve,
        lease_seconds,
    )


async def record(db: Queries, outcomes: Sequence[Outcome]) -> list[float]:
    """Takes attempts in the order that they ended. Returns for how many seconds each one's endpoint has been failing.

    A delivery is left alone if a later attempt at it has started.
    """
    last_failed = {each.webhook_id: bool(each.error) for each in outcomes}
    succeeded = {each.webhook_id for each in outcomes if not each.error}
    # Both lists are sorted, so that rows are locked in the order that other replicas and erasures use.
    rows = await db.fetch(
        """
        WITH outcomes AS (
            SELECT id, attempts, status, response_status, error, delay_seconds FROM json_to_recordset($1)
                AS (id uuid, attempts int, status text, response_status int, error text, delay_seconds float8)
        ),
        recorded AS (
            UPDATE deliveries d SET status = o.status, response_status = o.response_status, error = o.error,
                next_attempt_at = now() + make_interval(secs => o.delay_seconds)
            FROM outcomes o WHERE d.id = ANY(ARRAY(SELECT id FROM outcomes)) AND d.id = o.id AND d.attempts = o.attempts
        ),
        posted_to AS (
            SELECT id, any_succeeded, last_failed FROM json_to_recordset($2)
                AS (id uuid, any_succeeded boolean, last_failed boolean)
        ),
        noted AS (
            UPDATE endpoints e SET failing_since = CASE WHEN p.last_failed THEN now() END
            FROM posted_to p WHERE e.id = ANY(ARRAY(SELECT id FROM posted_to)) AND e.id = p.id
                AND CASE WHEN e.failing_since IS NULL THEN p.last_failed ELSE p.any_succeeded END
        )
        SELECT id, (SELECT extract(epoch FROM now() - failing_since) FROM endpoints WHERE id = p.id) AS seconds
        FROM posted_to p WHERE NOT any_succeeded
        """,
        records(sorted(outcomes, key=attrgetter("id"))),
        records(
            {"id": webhook_id, "any_succeeded": webhook_id in succeeded, "last_failed": failed}
            for webhook_id, failed in sorted(last_failed.items())
        ),
    )
    failing_seconds = {row["id"]: float(row["seconds"] or 0) for row in rows}
    return [failing_seconds.get(each.webhook_id, 0) for each in outcomes]
