"""The SQL of the outbox relay."""

from collections.abc import Sequence
from typing import NamedTuple

from sendy_common.db.database import Queries, Row
from sendy_common.events.topics import Topic

LOOK_AHEAD_ROWS = 5000


class Outbox(NamedTuple):
    """A table whose rows each hold serialised `events` of one `account_id`, and where they go."""

    table: str
    topic: Topic
    lock_id: int


async def become_relay(tx: Queries, outbox: Outbox) -> bool:
    """One relay at a time, or events could overtake each other."""
    return bool(await tx.fetchval("SELECT pg_try_advisory_xact_lock($1)", outbox.lock_id))


async def next_rows(tx: Queries, outbox: Outbox, max_bytes: int) -> list[Row]:
    """Each account's oldest rows, with the bytes split evenly among accounts. Every row says if `more` are left."""
    return await tx.fetch(
        f"""
        WITH seen AS MATERIALIZED (
            SELECT id, account_id, pg_column_size(events) AS bytes
            FROM {outbox.table} ORDER BY id LIMIT {LOOK_AHEAD_ROWS}
        ), turns AS (
            SELECT id, bytes, sum(bytes) OVER (PARTITION BY account_id ORDER BY id) - bytes AS account_bytes_ahead
            FROM seen
        ), taken AS MATERIALIZED (
            SELECT id FROM (
                SELECT id, sum(bytes) OVER (ORDER BY account_bytes_ahead, id) - bytes AS bytes_ahead FROM turns
            ) ranked WHERE bytes_ahead < $1::integer
        )
        SELECT id, events, (SELECT count(*) FROM seen) > (SELECT count(*) FROM taken) AS more
        FROM {outbox.table} WHERE id = ANY(ARRAY(SELECT id FROM taken)) ORDER BY id
        """,
        max_bytes,
    )


async def delete(tx: Queries, outbox: Outbox, ids: Sequence[int]) -> None:
    """By exact id: a cursor would skip a row whose transaction commits late."""
    await tx.execute(f"DELETE FROM {outbox.table} WHERE id = ANY($1::bigint[])", list(ids))
