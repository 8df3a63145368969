"""The SQL of erased jobs."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from sqlalchemy import any_, delete, func, select, update

from sendy_common.db.database import Blobs, Queries, Row
from sendy_common.events.erasing import ErasedJobs
from sendy_webhooks.tables import deliveries, endpoints, erased_jobs, erasure_progress


async def done_before(db: Queries) -> datetime:
    moment: datetime = await db.fetchval(select(erasure_progress.c.done_before))
    return moment


async def set_done_before(db: Queries, moment: datetime) -> None:
    await db.execute(update(erasure_progress).values(done_before=moment))


async def with_endpoints(db: Queries, account_ids: Collection[str]) -> set[str]:
    rows = await db.fetch(select(endpoints.c.account_id).where(endpoints.c.account_id.in_(account_ids)))
    return {row["account_id"] for row in rows}


async def remember(db: Queries, erased: ErasedJobs) -> None:
    await db.execute(
        """
        INSERT INTO erased_jobs (job_id, keeps_recipient)
        SELECT job_id, keeps FROM unnest($1::uuid[], $2::boolean[]) AS given (job_id, keeps) ORDER BY job_id
        ON CONFLICT (job_id) DO UPDATE SET keeps_recipient = false, erased_at = now()
        WHERE erased_jobs.keeps_recipient AND NOT excluded.keeps_recipient
        """,
        list(erased),
        list(erased.values()),
    )


async def erased_among(db: Queries, job_ids: Collection[str]) -> list[str]:
    rows = await db.fetch("SELECT job_id FROM erased_jobs WHERE job_id = ANY($1::uuid[])", list(job_ids))
    return [row["job_id"] for row in rows]


async def lock_deliveries(tx: Queries, job_ids: Sequence[str]) -> list[Row]:
    of_jobs = select(deliveries.c.id, deliveries.c.event, erased_jobs.c.keeps_recipient).where(
        deliveries.c.job_id.in_(job_ids), erased_jobs.c.job_id == deliveries.c.job_id
    )
    return await tx.fetch(of_jobs.order_by(deliveries.c.id).with_for_update(of=deliveries))


async def replace_events(tx: Queries, by_delivery_id: Mapping[str, bytes]) -> None:
    await tx.execute(
        """
        UPDATE deliveries SET event = new.event FROM unnest($1::uuid[], $2::bytea[]) AS new (id, event)
        WHERE deliveries.id = new.id
        """,
        list(by_delivery_id),
        Blobs(by_delivery_id.values()),
    )


async def forget_some(db: Queries, older_than: timedelta, limit: int) -> int:
    old = select(erased_jobs.c.job_id).where(erased_jobs.c.erased_at < func.now() - older_than).limit(limit)
    chosen = func.array(old.correlate(None).scalar_subquery())
    return await db.execute(delete(erased_jobs).where(erased_jobs.c.job_id == any_(chosen)))
