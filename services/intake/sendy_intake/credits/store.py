"""The SQL of balances. A submission takes its credits in its own statement (`submissions/store.py`).

Every send of an account waits for the lock on its balance. So a transaction takes that lock last, and in id order.
"""

from collections.abc import Mapping
from datetime import date, datetime

from psycopg.types.json import Jsonb
from sqlalchemy import BigInteger, Date, cast, func, insert, select, tuple_, union_all, update

from sendy_common.db.database import Queries, Row
from sendy_common.errors import not_found, unavailable
from sendy_common.fields import MAX_PAGE_SIZE, Page
from sendy_intake.tables import accounts, balances, daily_figures, figure_changes, grants, jobs

_BALANCE = select(*balances.c["account_id", "granted", "taken", "low_at"])
_GRANT = select(*grants.c["id", "account_id", "amount", "reference", "created_at"]).where(~grants.c.refused)
_JOB = select(*jobs.c["id", "account_id", "status", "created_at", "ended_at"])
_OPEN = (jobs.c.next_attempt_at.is_not(None), jobs.c.status == "processing")  # each has an index
_AVAILABLE = balances.c.granted - balances.c.taken


def available_in(balance: Row) -> int:
    if balance["granted"] is None:
        raise unavailable("Credits are not ready, since `sendy migrate` has not finished")
    return int(balance["granted"] - balance["taken"])


async def get(db: Queries, account_id: str, *, lock: bool = False) -> Row:
    query = _BALANCE.where(balances.c.account_id == account_id)
    balance = await db.fetchrow(query.with_for_update(key_share=True) if lock else query)
    if balance is None:
        raise not_found("account")
    return balance


async def give_back(tx: Queries, credits_by_account: Mapping[str, int]) -> None:
    await tx.execute(
        """
        UPDATE balances SET taken = taken - ($2::jsonb ->> account_id::text)::integer WHERE account_id = ANY(ARRAY(
            SELECT account_id FROM balances WHERE account_id = ANY($1::uuid[]) ORDER BY account_id FOR NO KEY UPDATE))
        """,
        list(credits_by_account),
        Jsonb(credits_by_account),
    )


async def set_low_level(db: Queries, account_id: str, low_at: int | None) -> None:
    await db.execute(update(balances).where(balances.c.account_id == account_id).values(low_at=low_at))


async def was_refused(db: Queries, grant_id: str) -> bool:
    return bool(await db.fetchval(select(grants.c.refused).where(grants.c.id == grant_id)))


async def find_grant(db: Queries, account_id: str, reference: str) -> Row | None:
    return await db.fetchrow(_GRANT.where(grants.c.account_id == account_id, grants.c.reference == reference))


async def add_grant(tx: Queries, grant: Row, *, refused: bool) -> None:
    await tx.execute(insert(grants).values(**grant, refused=refused))
    if not refused:
        own = update(balances).where(balances.c.account_id == grant["account_id"])
        await tx.execute(own.values(granted=balances.c.granted + grant["amount"]))


async def list_grants(db: Queries, account_id: str) -> list[Row]:
    return await db.fetch(_GRANT.where(grants.c.account_id == account_id).order_by(grants.c.id))


async def list_page(db: Queries, page: Page, *, recount: bool) -> list[Row]:
    """A recount reads only unfinished jobs, so it does not grow with history. The audit checks the figures apart."""
    query, account_id = _BALANCE, balances.c.account_id
    if recount:
        parts = [select(func.count()).where(jobs.c.account_id == account_id, each) for each in _OPEN]
        parts += [
            select(func.coalesce(func.sum(table.c.accepted), 0)).where(table.c.account_id == account_id)
            for table in (daily_figures, figure_changes)
        ]
        query = query.add_columns(cast(sum(each.scalar_subquery() for each in parts), BigInteger).label("recounted"))
    return await db.fetch(query.where(account_id < page.before).order_by(account_id.desc()).limit(page.fetch))


async def list_low(db: Queries, limit: int) -> list[Row]:
    low = _BALANCE.join(accounts, accounts.c.id == balances.c.account_id).where(balances.c.low_at > _AVAILABLE)
    return await db.fetch(low.where(accounts.c.closed_at.is_(None)).order_by(_AVAILABLE).limit(limit))


async def oldest_open_seconds(db: Queries) -> float:
    """A job that has not ended has no delivery status. The condition is spelt as `jobs_of_all_by_state` has it."""
    seconds = await db.fetchval(
        """
        SELECT extract(epoch FROM now() - min(created_at))::float8 FROM unnest('{queued, processing}'::text[]) wanted,
        LATERAL (
            SELECT created_at FROM jobs
            WHERE delivery_status || ' ' || status BETWEEN 'unknown ' || wanted AND 'unknown ' || wanted
            ORDER BY delivery_status || ' ' || status, id LIMIT 1) oldest
        """
    )
    return seconds or 0


async def list_jobs(db: Queries, highest_id: str, limit: int) -> list[Row]:
    return await db.fetch(_JOB.where(jobs.c.id <= highest_id).order_by(jobs.c.id.desc()).limit(limit))


async def list_accepted(db: Queries, after: tuple[datetime, str], until: datetime) -> list[Row]:
    """`after` is an `ended_at` and an id."""
    later = _JOB.where(tuple_(jobs.c.ended_at, jobs.c.id) > after, jobs.c.ended_at < until, jobs.c.status == "accepted")
    return await db.fetch(later.order_by(jobs.c.ended_at, jobs.c.id).limit(MAX_PAGE_SIZE))


async def count_accepted(db: Queries, start: date) -> dict[str, int]:
    changed_on = cast(func.timezone("UTC", figure_changes.c.ended_at), Date)
    folded = select(daily_figures.c.day, daily_figures.c.accepted)
    row = union_all(folded, select(changed_on, figure_changes.c.accepted)).subquery().c
    sums = select(row.day, func.sum(row.accepted).label("jobs")).where(row.day >= start)
    return {str(each["day"]): int(each["jobs"]) for each in await db.fetch(sums.group_by(row.day))}
