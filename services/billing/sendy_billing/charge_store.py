"""The SQL of charges, and of the usage that they add up to."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import func, select

from sendy_billing.tables import charges, daily_usage
from sendy_common.db.database import Queries, Row, records
from sendy_common.db.days import DayPage
from sendy_common.fields import MAX_PAGE_SIZE

_usage = daily_usage.c


class Charge(NamedTuple):
    job_id: str
    account_id: str
    day: date


async def add(db: Queries, new: Iterable[Charge]) -> int:
    """Returns how many of the jobs had not been charged before. Rows are locked in key order."""
    added: int = await db.fetchval(
        """
        WITH charged AS (
            INSERT INTO charges (job_id, account_id, day)
            SELECT job_id, account_id, day FROM json_to_recordset($1) AS c (job_id uuid, account_id uuid, day date)
            ORDER BY job_id ON CONFLICT DO NOTHING RETURNING account_id, day
        ), counted AS (
            INSERT INTO daily_usage (account_id, day, accepted)
            SELECT account_id, day, count(*) FROM charged GROUP BY 1, 2 ORDER BY 1, 2
            ON CONFLICT (account_id, day) DO UPDATE SET accepted = daily_usage.accepted + excluded.accepted
        )
        SELECT count(*) FROM charged
        """,
        records(each._asdict() for each in new),
    )
    return added


async def list_newest(db: Queries, highest_id: str, limit: int) -> list[Row]:
    older = select(*charges.c["job_id", "account_id", "created_at"]).where(charges.c.job_id <= highest_id)
    return await db.fetch(older.order_by(charges.c.job_id.desc()).limit(limit))


async def used(db: Queries, account_ids: Sequence[str]) -> dict[str, int]:
    sums = select(_usage.account_id, func.sum(_usage.accepted).label("used")).where(_usage.account_id.in_(account_ids))
    rows = await db.fetch(sums.group_by(_usage.account_id))
    return dict.fromkeys(account_ids, 0) | {row["account_id"]: int(row["used"]) for row in rows}


async def count_by_day(db: Queries, start: date) -> dict[str, int]:
    sums = select(_usage.day, func.sum(_usage.accepted).label("jobs")).where(_usage.day >= start).group_by(_usage.day)
    return {str(row["day"]): int(row["jobs"]) for row in await db.fetch(sums)}


async def list_usage(db: Queries, account_id: str, start: date, end: date) -> list[Row]:
    own = select(_usage.day, _usage.accepted).where(_usage.account_id == account_id, _usage.day.between(start, end))
    return await db.fetch(own.order_by(_usage.day.desc()))


async def list_all_usage(db: Queries, account_id: str | None, page: DayPage) -> list[Row]:
    query = select(*_usage["day", "account_id", "accepted"]).where(page.holds(_usage.day, _usage.account_id))
    if account_id:
        query = query.where(_usage.account_id == account_id)
    return await db.fetch(query.order_by(_usage.day.desc(), _usage.account_id).limit(page.fetch))


async def last_day_before(db: Queries, day: date) -> date | None:
    """The latest that has a charge, or usage."""
    latest = (select(func.max(table.c.day)).where(table.c.day < day) for table in (charges, daily_usage))
    found: date | None = await db.fetchval(select(func.greatest(*(each.scalar_subquery() for each in latest))))
    return found


async def list_missing_usage(db: Queries, day: date) -> list[Row]:
    return await db.fetch(
        f"""
        SELECT account_id, sum(jobs)::integer AS missing FROM (
            SELECT account_id, count(*) AS jobs FROM charges WHERE day = $1 GROUP BY 1
            UNION ALL
            SELECT account_id, undated - accepted FROM daily_usage WHERE day = $1
        ) both_kinds GROUP BY 1 HAVING sum(jobs) <> 0 LIMIT {MAX_PAGE_SIZE}
        """,
        day,
    )
