"""The SQL for endpoints."""

from typing import Any

from sqlalchemy import ColumnElement, and_, case, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page, new_id
from sendy_common.secrets.key_check import sample_sealed
from sendy_webhooks.tables import endpoints

_SHOWN = (
    endpoints.c.id,
    endpoints.c.url,
    endpoints.c.events,
    endpoints.c.enabled,
    endpoints.c.disabled_reason,
    endpoints.c.created_at,
    endpoints.c.failing_since,
)


def _owned_by(account_id: str) -> ColumnElement[bool]:
    return and_(endpoints.c.account_id == account_id, ~endpoints.c.deleted)


async def lock_and_count(tx: Queries, account_id: str) -> int:
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(account_id, 0))))
    return int(await tx.fetchval(select(func.count()).where(_owned_by(account_id))))


async def add(
    db: Queries, account_id: str, url: str, events: list[str], sealed_secret: bytes, endpoint_id: str = ""
) -> Row | None:
    """None if the id is taken."""
    new = {"id": endpoint_id or new_id(), "account_id": account_id, "url": url, "events": events}
    adding = insert(endpoints).values(**new, sealed_secret=sealed_secret).on_conflict_do_nothing()
    return await db.fetchrow(adding.returning(*_SHOWN))


async def get(db: Queries, account_id: str, endpoint_id: str) -> Row | None:
    return await db.fetchrow(select(*_SHOWN).where(_owned_by(account_id), endpoints.c.id == endpoint_id))


async def list_page(db: Queries, account_id: str, page: Page) -> list[Row]:
    return await db.fetch(
        select(*_SHOWN)
        .where(_owned_by(account_id), endpoints.c.id < page.before)
        .order_by(endpoints.c.id.desc())
        .limit(page.fetch)
    )


async def sample_sealed_secrets(db: Queries) -> dict[str, bytes]:
    return await sample_sealed(db, select(*endpoints.c["id", "sealed_secret"]).where(~endpoints.c.deleted))


async def set_enabled(db: Queries, account_id: str, endpoint_id: str, enabled: bool) -> Row | None:
    since = case((endpoints.c.enabled, endpoints.c.enabled_at), else_=func.now())
    return await _change(
        db, account_id, endpoint_id, enabled=enabled, enabled_at=since, disabled_reason="", failing_since=None
    )


async def change(db: Queries, account_id: str, endpoint_id: str, url: str | None, events: list[str] | None) -> None:
    """None leaves a part as it is. The failures of one URL do not count against the next."""
    values: Row = {} if events is None else {"events": events}
    if url is not None:
        values |= {"url": url, "failing_since": case((endpoints.c.url == url, endpoints.c.failing_since))}
    await _change(db, account_id, endpoint_id, **values)


async def mark_deleted(db: Queries, account_id: str, endpoint_id: str) -> bool:
    return await _change(db, account_id, endpoint_id, deleted=True, enabled=False) is not None


async def _change(db: Queries, account_id: str, endpoint_id: str, **values: Any) -> Row | None:
    return await db.fetchrow(
        update(endpoints).where(_owned_by(account_id), endpoints.c.id == endpoint_id).values(values).returning(*_SHOWN)
    )


async def first_deleted(db: Queries) -> str | None:
    row = await db.fetchrow(select(endpoints.c.id).where(endpoints.c.deleted).order_by(endpoints.c.id).limit(1))
    return row["id"] if row else None


async def drop(db: Queries, endpoint_id: str) -> None:
    await db.execute(delete(endpoints).where(endpoints.c.id == endpoint_id))


async def disable(db: Queries, endpoint_id: str, reason: str) -> bool:
    still_on = (endpoints.c.id == endpoint_id, endpoints.c.enabled)
    return await db.execute(update(endpoints).where(*still_on).values(enabled=False, disabled_reason=reason)) > 0
