"""The SQL for endpoints."""

from collections.abc import Iterable
from datetime import timedelta

from sendy_common.database import Queries, Row
from sendy_common.fields import Page, new_id


async def lock_and_count(tx: Queries, account_id: str) -> int:
    await tx.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", account_id)
    return int(await tx.fetchval("SELECT count(*) FROM endpoints WHERE account_id = $1 AND NOT deleted", account_id))


async def add(db: Queries, account_id: str, url: str, events: list[str], sealed_secret: bytes) -> Row | None:
    return await db.fetchrow(
        "INSERT INTO endpoints (id, account_id, url, events, sealed_secret) VALUES ($1, $2, $3, $4, $5) RETURNING *",
        new_id(),
        account_id,
        url,
        events,
        sealed_secret,
    )


async def get(db: Queries, account_id: str, endpoint_id: str) -> Row | None:
    return await db.fetchrow(
        "SELECT * FROM endpoints WHERE account_id = $1 AND id = $2 AND NOT deleted", account_id, endpoint_id
    )


async def list_page(db: Queries, account_id: str, page: Page) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM endpoints WHERE account_id = $1 AND id < $2 AND NOT deleted ORDER BY id DESC LIMIT $3",
        account_id,
        page.before,
        page.fetch,
    )


async def list_enabled(db: Queries, account_ids: Iterable[str]) -> list[Row]:
    return await db.fetch(
        "SELECT id, account_id, events, enabled_at FROM endpoints WHERE account_id = ANY($1::uuid[]) AND enabled",
        list(account_ids),
    )


async def set_enabled(db: Queries, account_id: str, endpoint_id: str, enabled: bool) -> Row | None:
    return await db.fetchrow(
        """
        UPDATE endpoints SET enabled = $3, disabled_reason = '', failing_since = NULL,
            enabled_at = CASE WHEN enabled THEN enabled_at ELSE now() END
        WHERE account_id = $1 AND id = $2 AND NOT deleted RETURNING *
        """,
        account_id,
        endpoint_id,
        enabled,
    )


async def rotate(db: Queries, account_id: str, endpoint_id: str, sealed: bytes, overlap: timedelta) -> Row | None:
    return await db.fetchrow(
        """
        UPDATE endpoints SET sealed_secret = $3, sealed_old_secret = sealed_secret, old_secret_until = now() + $4
        WHERE account_id = $1 AND id = $2 AND NOT deleted RETURNING *
        """,
        account_id,
        endpoint_id,
        sealed,
        overlap,
    )


async def mark_deleted(db: Queries, account_id: str, endpoint_id: str) -> bool:
    result = await db.execute(
        "UPDATE endpoints SET deleted = true, enabled = false WHERE account_id = $1 AND id = $2 AND NOT deleted",
        account_id,
        endpoint_id,
    )
    return result > 0


async def drop_emptied(db: Queries) -> None:
    await db.execute(
        "DELETE FROM endpoints e WHERE deleted AND NOT EXISTS (SELECT FROM deliveries WHERE webhook_id = e.id)"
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


async def disable(db: Queries, endpoint_id: str, reason: str) -> bool:
    result = await db.execute(
        "UPDATE endpoints SET enabled = false, disabled_reason = $2 WHERE id = $1 AND enabled", endpoint_id, reason
    )
    return result > 0
