"""The SQL of accounts' recent bounce and complaint rates."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Double, Select, cast, delete, func, or_, select

from sendy_common.db.database import Queries, Row
from sendy_intake.figures.store import RECENT_DAYS
from sendy_intake.tables import accounts, recent_outcomes

ENOUGH_JOBS = 500
# Long enough for bounces to come back. A small sender's count reaches further, to hold enough jobs.
RECENT = timedelta(days=1)

_hour, _account = recent_outcomes.c, accounts.c
_OLDEST = func.now() - timedelta(days=RECENT_DAYS)


def _rates(min_jobs: int, *which_accounts: ColumnElement[bool]) -> Select[Any]:
    later_jobs = func.sum(_hour.jobs).over(partition_by=_hour.account_id, order_by=_hour.since.desc()) - _hour.jobs
    hours = (
        select(*_hour, _account.name.label("account_name"), _account.paused, later_jobs.label("later_jobs"))
        .join(accounts, _account.id == _hour.account_id)
        .where(_hour.since >= _account.counted_since, _hour.since > _OLDEST, _account.closed_at.is_(None))
        .where(*which_accounts)
        .subquery()
        .c
    )
    key = hours["account_id", "account_name", "paused"]
    jobs, bounced, complained = (cast(func.sum(hours[name]), BigInteger) for name in ("jobs", "bounced", "complained"))
    return (
        select(*key, jobs.label("jobs"), bounced.label("bounced"), complained.label("complained"))
        .add_columns((cast(bounced, Double) / jobs).label("bounce_rate"))
        .add_columns((cast(complained, Double) / jobs).label("complaint_rate"))
        .where(or_(hours.since > func.now() - RECENT, hours.later_jobs < ENOUGH_JOBS))
        .group_by(*key)
        .having(jobs >= max(1, min_jobs))
    )


async def find_running_with_enough_jobs(db: Queries, account_ids: Sequence[str]) -> list[Row]:
    """In id order, which is the order to lock them in."""
    query = _rates(ENOUGH_JOBS, _hour.account_id.in_(account_ids), ~_account.paused)
    return await db.fetch(query.order_by(query.selected_columns.account_id))


async def list_worst(db: Queries, min_jobs: int, limit: int, account_id: str = "") -> list[Row]:
    query = _rates(min_jobs, _hour.account_id == account_id) if account_id else _rates(min_jobs)
    row = query.selected_columns
    return await db.fetch(
        query.order_by(row.bounce_rate.desc(), row.complaint_rate.desc(), row.jobs.desc()).limit(limit)
    )


async def list_auto_paused(db: Queries, limit: int) -> list[str]:
    paused = select(_account.id).where(_account.auto_paused, _account.closed_at.is_(None))
    return [row["id"] for row in await db.fetch(paused.order_by(_account.id).limit(limit))]


async def delete_old(db: Queries) -> None:
    """A day late, so that it never meets a row that a fold is writing."""
    await db.execute(delete(recent_outcomes).where(_hour.since < _OLDEST - timedelta(days=1)))
