"""The SQL for deliveries, which are both the queue and the log."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sendy_common.database import Queries, Row, columns
from sendy_common.fields import Page

STATUSES = ("pending", "succeeded", "failed")

# The endpoints that have pending deliveries, at one index probe each however long their backlogs are.
_WAITING = """
    waiting (webhook_id) AS (
        (SELECT webhook_id FROM deliveries WHERE next_attempt_at IS NOT NULL
         ORDER BY webhook_id, next_attempt_at LIMIT 1)
        UNION ALL
        SELECT (SELECT webhook_id FROM deliveries WHERE next_attempt_at IS NOT NULL AND webhook_id > w.webhook_id
                ORDER BY webhook_id, next_attempt_at LIMIT 1)
        FROM waiting w WHERE w.webhook_id IS NOT NULL
    )
"""


class NewDelivery(NamedTuple):
    id: str
    webhook_id: str
    event_id: str
    event_type: str
    job_id: str
    event: bytes


async def add(db: Queries, deliveries: Iterable[NewDelivery]) -> int:
    """Returns how many were new."""
    return await db.execute(
        """
        INSERT INTO deliveries (id, webhook_id, event_id, event_type, job_id, event)
        SELECT * FROM unnest($1::uuid[], $2::uuid[], $3::uuid[], $4::text[], $5::uuid[], $6::bytea[])
        ORDER BY 3, 2
        ON CONFLICT DO NOTHING
        """,
        *columns(deliveries, 6),
    )


async def lease(
    db: Queries, in_flight: Mapping[str, int], per_endpoint: int, total: int, lease_seconds: float
) -> list[Row]:
    """Starts an attempt at due deliveries. A failing endpoint gets one at a time, and the last of the room."""
    return await db.fetch(
        f"""
        WITH RECURSIVE {_WAITING},
        due AS (
            SELECT d.id FROM waiting w
            CROSS JOIN LATERAL (
                SELECT failing_since IS NOT NULL AS failing,
                    coalesce(($2::int[])[array_position($1::uuid[], id)], 0) AS busy
                FROM endpoints WHERE id = w.webhook_id AND enabled LIMIT 1
            ) e
            CROSS JOIN LATERAL (
                SELECT id, next_attempt_at FROM deliveries
                WHERE webhook_id = w.webhook_id AND next_attempt_at <= now()
                ORDER BY next_attempt_at LIMIT greatest(0, CASE WHEN e.failing THEN 1 ELSE $3 END - e.busy)
                FOR UPDATE SKIP LOCKED
            ) d
            ORDER BY e.failing, e.busy, d.next_attempt_at LIMIT $4
        ),
        leased AS (
            UPDATE deliveries SET attempts = attempts + 1, last_attempt_at = now(),
                next_attempt_at = now() + make_interval(secs => $5)
            WHERE id = ANY(ARRAY(SELECT id FROM due))
            RETURNING id, webhook_id, event, attempts
        )
        SELECT leased.*, e.* FROM leased CROSS JOIN LATERAL (
            SELECT url, sealed_secret,
                CASE WHEN old_secret_until > now() THEN sealed_old_secret END AS sealed_old_secret
            FROM endpoints WHERE id = leased.webhook_id LIMIT 1
        ) e
        """,
        list(in_flight),
        list(in_flight.values()),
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
            next_attempt_at = now() + make_interval(secs => $6)
        WHERE id = $1 AND attempts = $2
        """,
        leased["id"],
        leased["attempts"],
        status,
        response_status,
        error,
        delay_seconds,
    )


async def make_due(db: Queries, webhook_id: str, delivery_id: str) -> Row | None:
    return await db.fetchrow(
        """
        UPDATE deliveries SET status = 'pending', next_attempt_at = now()
        -- Written so that the plan goes by the delivery's id, not through all of the endpoint's.
        WHERE id = $2 AND webhook_id IS NOT DISTINCT FROM $1 RETURNING *
        """,
        webhook_id,
        delivery_id,
    )


async def list_page(db: Queries, webhook_id: str, status: str, page: Page) -> list[Row]:
    return await db.fetch(
        """
        SELECT d.* FROM unnest($2::text[]) AS wanted (status) CROSS JOIN LATERAL (
            SELECT * FROM deliveries
            -- A range, where `status =` would let the plan walk all endpoints' deliveries by id.
            WHERE webhook_id = $1 AND status >= wanted.status AND (status, id) < (wanted.status, $3)
            ORDER BY status DESC, id DESC LIMIT $4
        ) d
        ORDER BY id DESC LIMIT $4
        """,
        webhook_id,
        [status] if status else list(STATUSES),
        page.before,
        page.fetch,
    )


async def delete_old(db: Queries, before_id: str, limit: int) -> int:
    """Spares what is still being retried."""
    return await db.execute(
        """
        DELETE FROM deliveries WHERE id = ANY(ARRAY(
            SELECT id FROM deliveries d
            WHERE id < $1 AND (status <> 'pending' OR NOT (SELECT enabled FROM endpoints WHERE id = d.webhook_id))
            ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED
        ))
        """,
        before_id,
        limit,
    )


async def delete_orphans(db: Queries, limit: int) -> int:
    return await db.execute(
        """
        DELETE FROM deliveries WHERE id = ANY(ARRAY(
            SELECT d.id FROM endpoints e CROSS JOIN LATERAL (
                SELECT id FROM deliveries WHERE webhook_id = e.id LIMIT $1 FOR UPDATE SKIP LOCKED
            ) d
            WHERE e.deleted LIMIT $1
        ))
        """,
        limit,
    )


async def oldest_due_seconds(db: Queries) -> float:
    """Failing endpoints are left out: their backlog says nothing about Sendy."""
    seconds = await db.fetchval(
        f"""
        WITH RECURSIVE {_WAITING}
        SELECT extract(epoch FROM now() - min(
            (SELECT min(next_attempt_at) FROM deliveries WHERE webhook_id = w.webhook_id AND next_attempt_at <= now())
        ))
        FROM waiting w WHERE (SELECT enabled AND failing_since IS NULL FROM endpoints WHERE id = w.webhook_id)
        """
    )
    return float(seconds or 0)
