"""The SQL of streams. `default` gets its row when it is first asked for, and sending to it needs none."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, exists, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id
from sendy_common.fields.streams import DEFAULT_STREAM, is_stream_name
from sendy_intake.tables import accounts, job_events, jobs, streams

_SHOWN = streams.c[
    "name", "kind", "viewable", "created_at", "title", "paused", "paused_at", "track_opens", "track_clicks"
]
_ACCOUNT_LOCK_SPACE = 3


def _named(account_id: str, name: str) -> ColumnElement[bool]:
    if not is_stream_name(name):
        raise not_found("stream")
    return and_(streams.c.account_id == account_id, streams.c.name == name.lower())


def _found(row: Row | None) -> Row:
    if row is None:
        raise not_found("stream")
    return row


async def ensure_default(db: Queries, account_id: str) -> None:
    """It has the account's id and age, so it is the oldest."""
    own = select(accounts.c.id, accounts.c.id, literal(DEFAULT_STREAM), accounts.c.created_at)
    adding = insert(streams).from_select(
        ["id", "account_id", "name", "created_at"], own.where(accounts.c.id == account_id)
    )
    await db.execute(adding.on_conflict_do_nothing())


async def lock_and_count(tx: Queries, account_id: str) -> int:
    await tx.execute(select(func.pg_advisory_xact_lock(_ACCOUNT_LOCK_SPACE, func.hashtext(account_id))))
    return int(await tx.fetchval(select(func.count()).where(streams.c.account_id == account_id)))


async def add(db: Queries, account_id: str, name: str, kind: str, viewable: bool, **settings: Any) -> Row | None:
    """None if the name is taken."""
    if name == DEFAULT_STREAM:  # as bulk it would break a constraint, which is checked before any conflict
        return None
    settings = {"id": new_id(), "kind": kind, "viewable": viewable} | settings
    adding = insert(streams).values(account_id=account_id, name=name, **settings)
    return await db.fetchrow(adding.on_conflict_do_nothing().returning(*_SHOWN))


async def find_by_id(db: Queries, account_id: str, stream_id: str) -> Row | None:
    return await db.fetchrow(select(*_SHOWN).where(streams.c.account_id == account_id, streams.c.id == stream_id))


async def find(db: Queries, account_id: str, name: str) -> Row | None:
    return await db.fetchrow(select(*_SHOWN).where(_named(account_id, name)))


async def get(db: Queries, account_id: str, name: str) -> Row:
    return _found(await find(db, account_id, name))


async def was_viewable(db: Queries, email_id: str) -> bool:
    """When it was sent. A resend repeats an earlier email's body, so that one must have been too."""
    return bool(
        await db.fetchval(
            """
            WITH RECURSIVE line AS (
                SELECT viewable, resend_of FROM emails WHERE id = $1
                UNION ALL
                SELECT e.viewable, e.resend_of FROM line JOIN jobs j ON j.id = line.resend_of
                JOIN emails e ON e.id = j.email_id
            )
            SELECT bool_and(viewable) FROM line
            """,
            email_id,
        )
    )


async def is_viewable(db: Queries, account_id: str, name: str) -> bool:
    return bool(await db.fetchval(select(streams.c.viewable).where(_named(account_id, name))))


async def title(db: Queries, account_id: str, name: str) -> str:
    return await db.fetchval(select(streams.c.title).where(_named(account_id, name))) or ""


async def list_page(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = select(streams.c.id, *_SHOWN).where(streams.c.account_id == account_id, streams.c.id < page.before)
    return await db.fetch(older.order_by(streams.c.id.desc()).limit(page.fetch))


async def names(db: Queries, account_id: str) -> set[str]:
    rows = await db.fetch(select(streams.c.name).where(streams.c.account_id == account_id))
    return {DEFAULT_STREAM, *(row["name"] for row in rows)}


async def change(db: Queries, account_id: str, name: str, changes: Mapping[str, Any]) -> Row:
    if "paused" in changes:
        changes = {
            **changes,
            "paused_at": func.coalesce(streams.c.paused_at, func.now()) if changes["paused"] else None,
        }
    return _found(
        await db.fetchrow(update(streams).where(_named(account_id, name)).values(**changes).returning(*_SHOWN))
    )


async def remove(tx: Queries, account_id: str, name: str) -> None:
    """Waits for any submission that is committing to the stream."""
    if not await tx.execute(delete(streams).where(_named(account_id, name))):
        raise not_found("stream")


async def has_unfinished_jobs(tx: Queries, account_id: str, name: str) -> bool:
    own = exists().where(jobs.c.account_id == account_id, jobs.c.stream == name)
    queued, processing = own.where(jobs.c.next_attempt_at.is_not(None)), own.where(jobs.c.status == "processing")
    return bool(await tx.fetchval(select(queued | processing)))


async def unsubscribe_event_ids(db: Queries, job_id: str) -> set[str]:
    events = select(job_events.c.id).where(job_events.c.job_id == job_id, job_events.c.type == "job.unsubscribed")
    return {row["id"] for row in await db.fetch(events)}


async def mark_unsubscribed(tx: Queries, job_id: str) -> None:
    """For the daily figures, which count a job once however often its link is used."""
    await tx.execute(update(jobs).where(jobs.c.id == job_id, ~jobs.c.unsubscribed).values(unsubscribed=True))
