"""Deletes what is past its retention, and erases an address on request."""

from datetime import UTC, datetime, timedelta

from sendy_common.database import Database
from sendy_common.fields import LOWEST_ID
from sendy_intake.jobs import lifecycle, retention_store, store
from sendy_intake.jobs.queue import Queue

ERASURE_BATCH = 200  # few, since reports on these jobs wait for its locks


async def prune(db: Database, body_days: float, event_days: float) -> None:
    for delete_batch, days in (
        (retention_store.delete_old_bodies, body_days),
        (retention_store.delete_old_timelines, event_days),
    ):
        cutoff = datetime.now(UTC) - timedelta(days=days)
        last_id: str | None = LOWEST_ID
        while last_id:
            last_id = await delete_batch(db, last_id, cutoff)


async def erase(queue: Queue, recipient_key: str) -> int:
    """Returns how many jobs were erased. One in mid-attempt is canceled if it comes back to the queue."""
    erased = 0
    while job_ids := await retention_store.find_by_recipient(queue.db, recipient_key, ERASURE_BATCH):
        async with queue.db.transaction() as tx:
            jobs = await store.lock(tx, job_ids)
            for job in jobs:
                job.recipient, job.idempotency_key, job.tags_json = "", "", "[]"  # for the event's sake
                lifecycle.cancel(job)
            await store.save(tx, jobs)
            await retention_store.erase(tx, job_ids)
        queue.wake_relay()
        erased += len(job_ids)
    return erased
