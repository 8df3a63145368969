"""The SQL of the outbox relay."""

from collections.abc import Sequence

from sendy_common.database import Queries, Row

_RELAY_LOCK_ID = 1


async def become_relay(tx: Queries) -> bool:
    """One relay at a time, or a job's events could overtake each other."""
    return bool(await tx.fetchval("SELECT pg_try_advisory_xact_lock($1)", _RELAY_LOCK_ID))


async def oldest(tx: Queries, limit: int) -> list[Row]:
    return await tx.fetch("SELECT id, events FROM outbox ORDER BY id LIMIT $1", limit)


async def delete(tx: Queries, ids: Sequence[int]) -> None:
    """By exact id: a cursor would skip a row whose transaction commits late."""
    await tx.execute("DELETE FROM outbox WHERE id = ANY($1)", list(ids))
