"""Suppression's SQL. Every address here is a key, as `Address.key` makes it."""

from collections.abc import Iterable

from sqlalchemy import ARRAY, Text, delete, func, literal, select
from sqlalchemy.dialects.postgresql import insert

from sendy_common.column_types import Id
from sendy_common.database import Queries, Row, records
from sendy_common.fields import Page, new_id
from sendy_suppression.tables import BLOCK_SCOPE, blocks, entries

_ENTRY = (entries.c.id, entries.c.address, entries.c.reason, entries.c.job_id, entries.c.created_at)
_BLOCK = (blocks.c.id, blocks.c.address, blocks.c.account_id, blocks.c.created_at)


async def check(db: Queries, recipients: Iterable[tuple[str, str]]) -> list[str]:
    """For each account and address: the entry's reason, `block`, or nothing."""
    rows = await db.fetch(
        """
        SELECT coalesce(
            -- With `=`, a plan made while the table is small may go through all of the account's entries.
            (SELECT CASE WHEN e.address = r.address AND e.account_id = r.account_id THEN reason END FROM entries e
             WHERE (e.address, e.account_id) >= (r.address, r.account_id) ORDER BY e.address, e.account_id LIMIT 1),
            (SELECT 'block' FROM blocks b
             WHERE b.address = r.address AND (b.account_id IS NULL OR b.account_id = r.account_id) LIMIT 1),
            '') AS reason
        FROM json_to_recordset($1) AS r (place integer, account_id uuid, address text)
        ORDER BY place
        """,
        records(
            {"place": place, "account_id": account_id, "address": address}
            for place, (account_id, address) in enumerate(recipients)
        ),
    )
    return [row["reason"] for row in rows]


async def add_caused_entry(db: Queries, account_id: str, address: str, reason: str, job_id: str) -> None:
    await db.execute(
        """
        WITH first_time AS (
            INSERT INTO causes (job_id, reason) VALUES ($5::uuid, $4::text) ON CONFLICT DO NOTHING
            RETURNING job_id, reason
        )
        INSERT INTO entries (account_id, address, id, reason, job_id)
        SELECT $1::uuid, $2::text, $3::uuid, reason, job_id FROM first_time
        ON CONFLICT (address, account_id) DO UPDATE SET reason = excluded.reason, job_id = excluded.job_id
        WHERE excluded.reason = 'complaint' AND entries.reason <> 'complaint'
        """,
        account_id,
        address,
        new_id(),
        reason,
        job_id,
    )


async def add_entries(db: Queries, account_id: str, new: list[tuple[str, str]]) -> int:
    """Takes addresses with reasons, and returns how many were new."""
    # As arrays, since SQLAlchemy would compile a thousand rows of VALUES afresh each time, on the event loop.
    given = (
        func.unnest(
            literal([new_id() for _ in new], ARRAY(Id)),
            literal([address for address, _ in new], ARRAY(Text)),
            literal([reason for _, reason in new], ARRAY(Text)),
        )
        .table_valued("id", "address", "reason")
        .render_derived()
    )
    rows = select(literal(account_id, Id).label("account_id"), given).order_by(given.c.address, given.c.id)
    adding = insert(entries).from_select(rows.selected_columns.keys(), rows).on_conflict_do_nothing()
    return len(await db.fetch(adding.returning(entries.c.id)))


async def get_entry(db: Queries, account_id: str, address: str) -> Row | None:
    return await db.fetchrow(select(*_ENTRY).where(entries.c.account_id == account_id, entries.c.address == address))


async def delete_entry(db: Queries, account_id: str, address: str) -> bool:
    return await db.execute(delete(entries).where(entries.c.account_id == account_id, entries.c.address == address)) > 0


async def list_entries(db: Queries, account_id: str, search: str, reason: str, page: Page) -> list[Row]:
    query = select(*_ENTRY).where(entries.c.account_id == account_id, entries.c.id < page.before)
    if search:
        query = query.where(func.strpos(entries.c.address, search) > 0)
    if reason:
        query = query.where(entries.c.reason == reason)
    return await db.fetch(query.order_by(entries.c.id.desc()).limit(page.fetch))


async def add_block(db: Queries, address: str, account_id: str | None) -> Row:
    [block] = await db.fetch(
        insert(blocks)
        .values(id=new_id(), address=address, account_id=account_id)
        .on_conflict_do_update(index_elements=[blocks.c.address, BLOCK_SCOPE], set_={"address": address})
        .returning(*_BLOCK)
    )
    return block


async def get_block(db: Queries, block_id: str) -> Row | None:
    return await db.fetchrow(select(*_BLOCK).where(blocks.c.id == block_id))


async def delete_block(db: Queries, block_id: str) -> bool:
    return await db.execute(delete(blocks).where(blocks.c.id == block_id)) > 0


async def list_blocks(db: Queries, address: str, page: Page) -> list[Row]:
    query = select(*_BLOCK).where(blocks.c.id < page.before)
    if address:
        query = query.where(blocks.c.address == address)
    return await db.fetch(query.order_by(blocks.c.id.desc()).limit(page.fetch))
