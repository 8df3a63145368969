"""The SQL of erased jobs."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from sqlalchemy import LargeBinary, any_, column, delete, func, select, update, values
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.column_types import Id
from sendy_common.db.database import Queries, Row
from sendy_webhooks.tables import deliveries, endpoints, erased_jobs


async def has_endpoints(db: Queries, account_id: str) -> bool:
    return await db.fetchrow(select(endpoints.c.id).where(endpoints.c.account_id == account_id).limit(1)) is not None


async def remember(db: Queries, job_ids: Sequence[str]) -> None:
    await db.execute(insert(erased_jobs).values([{"job_id": each} for each in job_ids]).on_conflict_do_nothing())


async def list_events(db: Queries, job_ids: Sequence[str]) -> list[Row]:
    """Each once, however many endpoints it went to."""
    of_jobs = select(*deliveries.c["event_id", "event"]).where(deliveries.c.job_id.in_(job_ids))
    return await db.fetch(of_jobs.distinct(deliveries.c.event_id))


async def replace_events(db: Queries, by_event_id: Mapping[str, bytes]) -> None:
    new = values(column("id", Id), column("event", LargeBinary), name="new").data(list(by_event_id.items()))
    await db.execute(update(deliveries).where(deliveries.c.event_id == new.c.id).values(event=new.c.event))


async def forget_some(db: Queries, older_than: timedelta, limit: int) -> int:
    old = select(erased_jobs.c.job_id).where(erased_jobs.c.erased_at < func.now() - older_than).limit(limit)
    chosen = func.array(old.correlate(None).scalar_subquery())
    return await db.execute(delete(erased_jobs).where(erased_jobs.c.job_id == any_(chosen)))
