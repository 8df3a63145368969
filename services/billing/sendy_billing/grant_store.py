"""The SQL of grants. One is `pending` until intake has it, and no list shows it until then."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert

from sendy_billing.tables import grants
from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page, new_id

_SHOWN = grants.c["id", "account_id", "amount", "reference", "created_at"]
_APPLIED = select(*_SHOWN).where(~grants.c.pending)


async def lock_account(tx: Queries, account_id: str) -> None:
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(account_id, 0))))


async def find(db: Queries, account_id: str, reference: str) -> Row | None:
    return await db.fetchrow(select(*_SHOWN).where(grants.c.account_id == account_id, grants.c.reference == reference))


async def add_pending(tx: Queries, account_id: str, amount: int, reference: str) -> Row:
    new = insert(grants).values(id=new_id(), account_id=account_id, amount=amount, reference=reference, pending=True)
    [grant] = await tx.fetch(new.returning(*_SHOWN))
    return grant


async def save_applied(db: Queries, grant: Row) -> None:
    """It replaces any pending grant under its reference."""
    applied = grant | {"pending": False}
    adding = insert(grants).values(applied)
    await db.execute(adding.on_conflict_do_update(index_elements=["account_id", "reference"], set_=applied))


async def delete_pending(db: Queries, grant_id: str) -> None:
    await db.execute(delete(grants).where(grants.c.id == grant_id, grants.c.pending))


async def list_pending(db: Queries, older_than: timedelta) -> list[Row]:
    waiting = grants.c.pending, ~grants.c.created_at.between(func.now() - older_than, func.now())
    return await db.fetch(select(*_SHOWN).where(*waiting).order_by(grants.c.id))


async def get(db: Queries, account_id: str, grant_id: str) -> Row | None:
    return await db.fetchrow(_APPLIED.where(grants.c.account_id == account_id, grants.c.id == grant_id))


async def list_page(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = _APPLIED.where(grants.c.account_id == account_id, grants.c.id < page.before)
    return await db.fetch(older.order_by(grants.c.id.desc()).limit(page.fetch))


async def list_all(db: Queries, account_id: str) -> list[Row]:
    return await db.fetch(_APPLIED.where(grants.c.account_id == account_id).order_by(grants.c.id))


async def totals(db: Queries, account_ids: Sequence[str], *, with_pending_top_ups: bool = False) -> dict[str, int]:
    counts = ~grants.c.pending | (grants.c.amount > 0) if with_pending_top_ups else ~grants.c.pending
    sums = select(grants.c.account_id, func.sum(grants.c.amount).label("total")).group_by(grants.c.account_id)
    rows = await db.fetch(sums.where(grants.c.account_id.in_(account_ids), counts))
    return dict.fromkeys(account_ids, 0) | {row["account_id"]: row["total"] for row in rows}
