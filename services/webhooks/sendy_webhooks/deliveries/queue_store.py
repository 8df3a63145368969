"""The statements that run for every event or post: queue deliveries, lease them, and record what happened."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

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
    in_flight: Mapping[str, int],
    full_account_ids: list[str],
    per_endpoint: int,
    total: int,
    lease_seconds: float,
) -> list[Row]:
    """Starts an attempt at due deliveries. A failing endpoint gets one at a time, and the last of the room."""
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
        due AS (
            SELECT d.id FROM waiting w
            CROSS JOIN LATERAL (
                SELECT failing_since IS NOT NULL AS failing,
                    coalesce(($2::int[])[array_position($1::uuid[], id)], 0) AS busy
                FROM endpoints WHERE id = w.webhook_id AND enabled AND account_id <> ALL($3::uuid[]) LIMIT 1
            ) e
            CROSS JOIN LATERAL (
                SELECT id, next_attempt_at FROM deliveries
                WHERE webhook_id = w.webhook_id AND next_attempt_at <= now()
                ORDER BY next_attempt_at LIMIT greatest(0, CASE WHEN e.failing THEN 1 ELSE $4::int END - e.busy)
                FOR UPDATE SKIP LOCKED
            ) d
            WHERE w.next_attempt_at <= now()
            ORDER BY e.failing, e.busy, d.next_attempt_at LIMIT $5::int
        ),
        leased AS (
            UPDATE deliveries SET attempts = attempts + 1, last_attempt_at = now(),
                next_attempt_at = now() + make_interval(secs => $6::float8)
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
        list(in_flight),
        list(in_flight.values()),
        full_account_ids,
        per_endpoint,
        total,
        lease_seconds,
    )


async def finish_attempt(
    db: Queries, leased: Row, status: str, response_status: int, error: str, delay_seconds: float | None
) -> None:
    """Does nothing if a later attempt has started."""
    await db.execute(
        """
        UPDATE deliveries SET status = $3, response_status = $4, error = $5,
            next_attempt_at = now() + make_interval(secs => $6::float8)
        WHERE id = $1 AND attempts = $2
        """,
        leased["id"],
        leased["attempts"],
        status,
        response_status,
        error,
        delay_seconds,
    )


async def note_success(db: Queries, endpoint_id: str) -> None:
    await db.execute(
        "UPDATE endpoints SET failing_since = NULL WHERE id = $1 AND failing_since IS NOT NULL", endpoint_id
    )


async def note_failure(db: Queries, endpoint_id: str) -> float:
    """Returns for how many seconds the endpoint has been failing."""
    seconds = await db.fetchval(
        """
        WITH first AS (UPDATE endpoints SET failing_since = now() WHERE id = $1 AND failing_since IS NULL)
        SELECT extract(epoch FROM now() - failing_since) FROM endpoints WHERE id = $1
        """,
        endpoint_id,
    )
    return float(seconds or 0)
