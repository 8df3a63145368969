"""Suppression's SQL. Every address here is a key, as `Address.key` makes it."""

from collections.abc import Iterable

from sendy_common.database import Queries, Row, columns
from sendy_common.fields import Page, new_id


async def check(db: Queries, recipients: Iterable[tuple[str, str]]) -> list[str]:
    """For each account and address: the entry's reason, `block`, or nothing."""
    rows = await db.fetch(
        """
        SELECT coalesce(
            (SELECT reason FROM entries e WHERE e.address = r.address AND e.account_id = r.account_id),
            (SELECT 'block' FROM blocks b
             WHERE b.address = r.address AND (b.account_id IS NULL OR b.account_id = r.account_id) LIMIT 1),
            '') AS reason
        FROM unnest($1::uuid[], $2::text[]) WITH ORDINALITY AS r (account_id, address, position)
        ORDER BY position
        """,
        *columns(recipients, 2),
    )
    return [row["reason"] for row in rows]


async def add_caused_entry(db: Queries, account_id: str, address: str, reason: str, job_id: str) -> None:
    await db.execute(
        """
        WITH first_time AS (INSERT INTO causes VALUES ($5, $4) ON CONFLICT DO NOTHING RETURNING *)
        INSERT INTO entries (account_id, address, id, reason, job_id)
        SELECT $1, $2, $3, reason, job_id FROM first_time
        ON CONFLICT (address, account_id) DO UPDATE SET reason = excluded.reason, job_id = excluded.job_id
        WHERE excluded.reason = 'complaint' AND entries.reason <> 'complaint'
        """,
        account_id,
        address,
        new_id(),
        reason,
        job_id,
    )


async def add_entries(db: Queries, account_id: str, entries: Iterable[tuple[str, str]]) -> int:
    """Takes addresses with reasons, and returns how many were new."""
    return await db.execute(
        """
        INSERT INTO entries (account_id, id, address, reason)
        SELECT $1, * FROM unnest($2::uuid[], $3::text[], $4::text[]) AS e (id, address, reason)
        ORDER BY address, id
        ON CONFLICT DO NOTHING
        """,
        account_id,
        *columns(((new_id(), *entry) for entry in entries), 3),
    )


async def get_entry(db: Queries, account_id: str, address: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM entries WHERE account_id = $1 AND address = $2", account_id, address)


async def delete_entry(db: Queries, account_id: str, address: str) -> bool:
    result = await db.execute("DELETE FROM entries WHERE account_id = $1 AND address = $2", account_id, address)
    return result > 0


async def list_entries(db: Queries, account_id: str, search: str, reason: str, page: Page) -> list[Row]:
    return await db.fetch(
        """
        SELECT * FROM entries
        WHERE account_id = $1 AND id < $2 AND strpos(address, $3) > 0 AND ($4 = '' OR reason = $4)
        ORDER BY id DESC LIMIT $5
        """,
        account_id,
        page.before,
        search,
        reason,
        page.fetch,
    )


async def add_block(db: Queries, address: str, account_id: str | None) -> Row:
    [block] = await db.fetch(
        """
        INSERT INTO blocks (id, address, account_id) VALUES ($1, $2, $3)
        ON CONFLICT (address, coalesce(account_id::text, '')) DO UPDATE SET address = excluded.address
        RETURNING *
        """,
        new_id(),
        address,
        account_id,
    )
    return block


async def get_block(db: Queries, block_id: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM blocks WHERE id = $1", block_id)


async def delete_block(db: Queries, block_id: str) -> bool:
    return await db.execute("DELETE FROM blocks WHERE id = $1", block_id) > 0


async def list_blocks(db: Queries, address: str, page: Page) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM blocks WHERE id < $1 AND ($2 = '' OR address = $2) ORDER BY id DESC LIMIT $3",
        page.before,
        address,
        page.fetch,
    )
