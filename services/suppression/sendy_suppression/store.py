"""Suppression's SQL. Every address here is a key, as `Address.key` makes it."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Select, Table, Text, delete, func, literal, select
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.column_types import Id
from sendy_common.db.database import Queries, Row, columns, records
from sendy_common.fields import Page, new_id
from sendy_common.fields.streams import ALL_STREAMS
from sendy_suppression.tables import BLOCK_SCOPE, blocks, entries, stream_entries

_ENTRY = ("id", "address", "reason", "job_id", "created_at")
_BLOCK = (blocks.c.id, blocks.c.address, blocks.c.account_id, blocks.c.created_at)


async def check(db: Queries, recipients: Iterable[tuple[str, str, str]]) -> list[str]:
    """For each account, address and stream: what blocks it, in the words of `CheckResponse`, or nothing."""
    rows = await db.fetch(
        """
        SELECT coalesce(
            -- With `=`, a plan made while the table is small may go through all of the account's entries.
            (SELECT CASE WHEN e.address = r.address AND e.account_id = r.account_id THEN reason END FROM entries e
             WHERE (e.address, e.account_id) >= (r.address, r.account_id) ORDER BY e.address, e.account_id LIMIT 1),
            (SELECT 'block' FROM blocks b
             WHERE b.address = r.address AND (b.account_id IS NULL OR b.account_id = r.account_id) LIMIT 1),
            (SELECT CASE WHEN (s.address, s.account_id, s.stream) = (r.address, r.account_id, r.stream)
                THEN 'stream_' || reason END
             FROM stream_entries s WHERE (s.address, s.account_id, s.stream) >= (r.address, r.account_id, r.stream)
             ORDER BY s.address, s.account_id, s.stream LIMIT 1),
            '') AS reason
        FROM json_to_recordset($1) AS r (place integer, account_id uuid, address text, stream text)
        ORDER BY place
        """,
        records(
            {"place": place, "account_id": account_id, "address": address, "stream": stream}
            for place, (account_id, address, stream) in enumerate(recipients)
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


async def add_entries(db: Queries, account_id: str, new: Sequence[tuple[str, str]]) -> int:
    """Takes addresses with reasons, and returns how many were new."""
    return await _add(db, entries, account_id, ("address", "reason"), new)


async def add_stream_entries(db: Queries, account_id: str, new: Sequence[tuple[str, str, str]]) -> int:
    """Takes addresses with reasons and streams, and returns how many were new."""
    return await _add(db, stream_entries, account_id, ("address", "reason", "stream"), new)


async def _add(db: Queries, table: Table, account_id: str, names: Sequence[str], new: Sequence[Sequence[str]]) -> int:
    if not new:
        return 0
    # As arrays, since SQLAlchemy would compile a thousand rows of VALUES afresh each time, on the event loop.
    texts = (literal(column, ARRAY(Text)) for column in columns(new, len(names)))
    given = func.unnest(literal([new_id() for _ in new], ARRAY(Id)), *texts).table_valued("id", *names).render_derived()
    key_order = (given.c[name] for name in names if name != "reason")
    rows = select(literal(account_id, Id).label("account_id"), given).order_by(*key_order, given.c.id)
    adding = insert(table).from_select(rows.selected_columns.keys(), rows).on_conflict_do_nothing()
    return len(await db.fetch(adding.returning(table.c.id)))


async def add_unsubscribe(db: Queries, account_id: str, address: str, stream: str, job_id: str) -> Row:
    """The new entry, or the one that was there."""
    [entry] = await db.fetch(
        insert(stream_entries)
        .values(account_id=account_id, stream=stream, address=address, id=new_id(), reason="unsubscribe", job_id=job_id)
        .on_conflict_do_update(constraint=stream_entries.primary_key, set_={"reason": stream_entries.c.reason})
        .returning(*stream_entries.c[_ENTRY])
    )
    return entry


def _scope(account_id: str, stream: str) -> tuple[Table, list[ColumnElement[bool]]]:
    """Where the entries of one stream are, of all streams, or with no stream those for the whole account."""
    table = stream_entries if stream else entries
    of_stream = [] if stream in ("", ALL_STREAMS) else [table.c.stream == stream]
    return table, [table.c.account_id == account_id, *of_stream]


def _select(table: Table) -> Select[Any]:
    return select(*table.c[_ENTRY], table.c.get("stream", literal("").label("stream")))


async def get_entry(db: Queries, account_id: str, address: str, stream: str = "") -> Row | None:
    table, own = _scope(account_id, stream)
    return await db.fetchrow(_select(table).where(*own, table.c.address == address))


async def delete_entry(db: Queries, account_id: str, address: str, stream: str = "", *, reason: str = "") -> bool:
    table, own = _scope(account_id, stream)
    removal = delete(table).where(*own, table.c.address == address)
    return await db.execute(removal.where(table.c.reason == reason) if reason else removal) > 0


async def list_entries(
    db: Queries, account_id: str, search: str, reason: str, page: Page, stream: str = ""
) -> list[Row]:
    found: list[Row] = []
    for scope in ("", ALL_STREAMS) if stream == ALL_STREAMS else (stream,):
        table, own = _scope(account_id, scope)
        query = _select(table).where(*own, table.c.id < page.before)
        if search:
            query = query.where(func.strpos(table.c.address, search) > 0)
        if reason:
            query = query.where(table.c.reason == reason)
        found += await db.fetch(query.order_by(table.c.id.desc()).limit(page.fetch))
    return sorted(found, key=itemgetter("id"), reverse=True)[: page.fetch]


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
