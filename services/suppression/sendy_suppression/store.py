"""Suppression's SQL. Every address here is a key, as `Address.key` makes it."""

import unicodedata
from collections.abc import Iterable, Sequence

from sqlalchemy import ARRAY, ColumnElement, Text, and_, any_, delete, func, literal, select
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row, columns, records
from sendy_common.fields import Page, new_id
from sendy_common.fields.addresses import unicode_domain
from sendy_common.fields.streams import ALL_STREAMS
from sendy_suppression.tables import BLOCK_SCOPE, blocks, entries

MAX_DOMAINS_COMPARED = 20_000

_ENTRY = entries.c["id", "address", "reason", "job_id", "created_at", "stream"]
_BLOCK = (blocks.c.id, blocks.c.address, blocks.c.account_id, blocks.c.created_at)


async def check(db: Queries, recipients: Iterable[tuple[str, str, str]]) -> list[str]:
    """For each account, address and stream: what blocks it, in the words of `CheckResponse`, or nothing."""
    rows = await db.fetch(
        """
        SELECT coalesce(
            -- With `=`, a plan made while the table is small may go through all of the account's entries.
            (SELECT CASE WHEN (e.address, e.account_id, e.stream) = (r.address, r.account_id, '') THEN reason END
             FROM suppressions e WHERE (e.address, e.account_id, e.stream) >= (r.address, r.account_id, '')
             ORDER BY e.address, e.account_id, e.stream LIMIT 1),
            (SELECT 'block' FROM blocks b
             WHERE b.address = r.address AND (b.account_id IS NULL OR b.account_id = r.account_id) LIMIT 1),
            (SELECT CASE WHEN (s.address, s.account_id, s.stream) = (r.address, r.account_id, r.stream)
                THEN 'stream_' || reason END
             FROM suppressions s WHERE (s.address, s.account_id, s.stream) >= (r.address, r.account_id, r.stream)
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
        INSERT INTO suppressions (account_id, address, id, reason, job_id)
        SELECT $1::uuid, $2::text, $3::uuid, reason, job_id FROM first_time
        ON CONFLICT (address, account_id, stream) DO UPDATE SET reason = excluded.reason, job_id = excluded.job_id
        WHERE excluded.reason = 'complaint' AND suppressions.reason <> 'complaint'
        """,
        account_id,
        address,
        new_id(),
        reason,
        job_id,
    )


async def add_entries(db: Queries, account_id: str, new: Sequence[tuple[str, str, str]]) -> int:
    """Takes addresses with reasons and streams, and returns how many were new. A complaint replaces other reasons."""
    # As arrays, since SQLAlchemy would compile a thousand rows of VALUES afresh each time, on the event loop.
    added: int = await db.fetchval(
        """
        WITH written AS (
            INSERT INTO suppressions (account_id, id, address, reason, stream)
            SELECT DISTINCT ON (address, stream) $1::uuid, id, address, reason, stream
            FROM unnest($2::uuid[], $3::text[], $4::text[], $5::text[]) AS given (id, address, reason, stream)
            ORDER BY address, stream, reason <> 'complaint', id
            ON CONFLICT (address, account_id, stream) DO UPDATE SET reason = excluded.reason, job_id = NULL
            WHERE excluded.reason = 'complaint' AND suppressions.reason <> 'complaint'
            RETURNING id
        )
        SELECT count(id) FROM written WHERE id IN (SELECT unnest($2))
        """,
        account_id,
        [new_id() for _ in new],
        *columns(new, 3),
    )
    return added


async def add_unsubscribe(db: Queries, account_id: str, address: str, stream: str, job_id: str) -> Row:
    """The new entry, or the one that was there."""
    [entry] = await db.fetch(
        insert(entries)
        .values(account_id=account_id, stream=stream, address=address, id=new_id(), reason="unsubscribe", job_id=job_id)
        .on_conflict_do_update(index_elements=entries.primary_key, set_={"reason": entries.c.reason})
        .returning(*_ENTRY)
    )
    return entry


def _one(account_id: str, address: str, stream: str) -> ColumnElement[bool]:
    return and_(entries.c.account_id == account_id, entries.c.address == address, entries.c.stream == stream)


async def get_entry(db: Queries, account_id: str, address: str, stream: str = "") -> Row | None:
    return await db.fetchrow(select(*_ENTRY).where(_one(account_id, address, stream)))


async def delete_entry(db: Queries, account_id: str, address: str, stream: str = "", *, reason: str = "") -> bool:
    """Notes its cause, so that a repair does not make it again from the job's timeline."""
    removed: bool = await db.fetchval(
        """
        WITH removed AS (
            DELETE FROM suppressions WHERE (address, account_id, stream) = ($2::text, $1::uuid, $3::text)
                AND $4::text IN ('', reason) RETURNING job_id, reason
        ), noted AS (
            INSERT INTO causes SELECT job_id, reason FROM removed WHERE job_id IS NOT NULL ON CONFLICT DO NOTHING
        )
        SELECT EXISTS (SELECT FROM removed)
        """,
        account_id,
        address,
        stream,
        reason,
    )
    return removed


async def list_entries(
    db: Queries, account_id: str, search: str, reason: str, page: Page, stream: str = ""
) -> list[Row]:
    query = select(*_ENTRY).where(entries.c.account_id == account_id, entries.c.id < page.before)
    if stream != ALL_STREAMS:
        query = query.where(entries.c.stream == stream)
    if search:
        query = query.where(await _containing(db, account_id, search))
    if reason:
        query = query.where(entries.c.reason == reason)
    return await db.fetch(query.order_by(entries.c.id.desc()).limit(page.fetch))


async def _containing(db: Queries, account_id: str, search: str) -> ColumnElement[bool]:
    """Part of a domain has no punycode of its own, so the account's domains beyond ASCII are compared as written."""
    as_stored = func.strpos(entries.c.address, search) > 0
    local_part, at_sign, part = unicodedata.normalize("NFC", search).rpartition("@")
    if part.isascii():
        return as_stored
    domain = func.split_part(entries.c.address, "@", -1)
    encoded = select(domain.label("name")).where(entries.c.account_id == account_id, func.strpos(domain, "xn--") > 0)
    names = [row["name"] for row in await db.fetch(encoded.distinct().limit(MAX_DOMAINS_COMPARED))]
    fitting = [name for name in names if at_sign + part in f"@{unicode_domain(name)}"]
    in_those = domain == any_(literal(fitting, ARRAY(Text)))
    return as_stored | and_(in_those, func.strpos(entries.c.address, f"{local_part}@") > 0)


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


async def erase_some(db: Queries, account_id: str, limit: int) -> bool:
    """True if more may be left."""
    deleted = []
    for table in (entries, blocks):
        own = table.c.account_id == account_id
        some = select(table.c.id).where(own).limit(limit).correlate(None).scalar_subquery()
        deleted.append(await db.execute(delete(table).where(own, table.c.id == any_(func.array(some)))))
    return limit in deleted
