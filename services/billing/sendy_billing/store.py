"""Billing's look-ups, lists and admin work."""

from datetime import date

from sqlalchemy import BigInteger, ColumnElement, Label, Table, cast, delete, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy_billing.tables import balances, daily_usage, grants, holds, low_levels, reservations
from sendy_common.db.database import Queries, Row
from sendy_common.db.days import DayPage
from sendy_common.fields import Page, new_id

_HOLD = (holds.c.job_id, holds.c.account_id, holds.c.state, holds.c.created_at)
_GRANT = (grants.c.id, grants.c.account_id, grants.c.amount, grants.c.reference, grants.c.created_at)
_IS_OPEN = holds.c.state == "held"
_HAS_LEVEL = low_levels.c.account_id == balances.c.account_id


async def get_credits(db: Queries, account_id: str) -> Row:
    query = select(balances.c.available, balances.c.reserved, low_levels.c.low_at).outerjoin(low_levels, _HAS_LEVEL)
    return await db.fetchrow(query.where(balances.c.account_id == account_id)) or {"available": 0, "reserved": 0}


async def set_low_level(db: Queries, account_id: str, low_at: int) -> None:
    if low_at:
        adding = insert(low_levels).values(account_id=account_id, low_at=low_at)
        await db.execute(adding.on_conflict_do_update(index_elements=["account_id"], set_={"low_at": low_at}))
    else:
        await db.execute(delete(low_levels).where(low_levels.c.account_id == account_id))


async def list_low_balances(db: Queries, limit: int) -> list[Row]:
    low = select(balances.c.account_id, balances.c.available).join(low_levels, _HAS_LEVEL)
    return await db.fetch(low.where(balances.c.available < low_levels.c.low_at).order_by("available").limit(limit))


async def list_open_holds(db: Queries, after: str, before: str, limit: int) -> list[Row]:
    between = (holds.c.job_id > after, holds.c.job_id < before)
    return await db.fetch(select(*_HOLD).where(_IS_OPEN, *between).order_by(holds.c.job_id).limit(limit))


async def oldest_open_hold_seconds(db: Queries) -> float:
    age = await db.fetchval(select(func.now() - holds.c.created_at).where(_IS_OPEN).order_by(holds.c.job_id).limit(1))
    return float(age.total_seconds()) if age else 0


async def list_holds(db: Queries, page: Page) -> list[Row]:
    return await db.fetch(
        select(*_HOLD).where(holds.c.job_id < page.before).order_by(holds.c.job_id.desc()).limit(page.fetch)
    )


async def get_hold(db: Queries, job_id: str) -> Row | None:
    return await db.fetchrow(select(*_HOLD).where(holds.c.job_id == job_id))


async def find_grant(db: Queries, account_id: str, reference: str) -> Row | None:
    return await db.fetchrow(select(*_GRANT).where(grants.c.account_id == account_id, grants.c.reference == reference))


async def get_grant(db: Queries, account_id: str, grant_id: str) -> Row | None:
    return await db.fetchrow(select(*_GRANT).where(grants.c.account_id == account_id, grants.c.id == grant_id))


async def add_grant(tx: Queries, account_id: str, amount: int, reference: str) -> Row:
    await tx.execute(
        update(balances)
        .where(balances.c.account_id == account_id)
        .values(granted=balances.c.granted + amount, available=balances.c.available + amount)
    )
    [grant] = await tx.fetch(
        insert(grants).values(id=new_id(), account_id=account_id, amount=amount, reference=reference).returning(*_GRANT)
    )
    return grant


async def list_grants(db: Queries, account_id: str, page: Page) -> list[Row]:
    return await db.fetch(
        select(*_GRANT)
        .where(grants.c.account_id == account_id, grants.c.id < page.before)
        .order_by(grants.c.id.desc())
        .limit(page.fetch)
    )


async def list_usage(db: Queries, account_id: str, start: date, end: date) -> list[Row]:
    return await db.fetch(
        select(daily_usage.c.day, daily_usage.c.accepted)
        .where(daily_usage.c.account_id == account_id, daily_usage.c.day.between(start, end))
        .order_by(daily_usage.c.day.desc())
    )


async def list_all_usage(db: Queries, account_id: str | None, page: DayPage) -> list[Row]:
    day, account = daily_usage.c.day, daily_usage.c.account_id
    query = select(day, account, daily_usage.c.accepted).where(page.holds(day, account))
    if account_id:
        query = query.where(account == account_id)
    return await db.fetch(query.order_by(day.desc(), account).limit(page.fetch))


async def list_ledgers(db: Queries, page: Page) -> list[Row]:
    """Reads only the records of the page's own accounts."""
    return await db.fetch(
        select(
            balances.c.account_id,
            balances.c.available,
            balances.c.reserved,
            balances.c.used,
            _recount("granted", grants, func.sum(grants.c.amount)),
            _recount("usage", daily_usage, func.sum(daily_usage.c.accepted)),
            _recount("held_holds", holds, func.count(), _IS_OPEN),
            _recount("charged_holds", holds, func.count(), holds.c.state == "charged"),
        )
        .where(balances.c.account_id < page.before)
        .order_by(balances.c.account_id.desc())
        .limit(page.fetch)
    )


def _recount(name: str, table: Table, total: ColumnElement[int], *conditions: ColumnElement[bool]) -> Label[int]:
    of_this_account = table.c.account_id == balances.c.account_id
    return select(cast(func.coalesce(total, 0), BigInteger)).where(of_this_account, *conditions).label(name)


async def list_reservation_ids(db: Queries, after: str, before: str, limit: int) -> list[str]:
    ids = reservations.c.submission_id
    rows = await db.fetch(select(ids).where(ids > after, ids < before).order_by(ids).limit(limit))
    return [row["submission_id"] for row in rows]


async def delete_spent_reservations(db: Queries, first: str, last: str) -> None:
    """Spares those that a Cancel may yet need. Once any job has ended, its submission is past cancelling."""
    may_be_cancelled = exists().where(holds.c.job_id == reservations.c.job_ids[1], _IS_OPEN)
    await db.execute(delete(reservations).where(reservations.c.submission_id.between(first, last), ~may_be_cancelled))
