"""Cancels jobs, and stops the retry of those that are in mid-attempt."""

from collections.abc import Sequence

from sendy_intake.jobs import clearance_store, lifecycle, store
from sendy_intake.jobs.queue import Queue


async def cancel_jobs(queue: Queue, account_id: str, job_ids: Sequence[str]) -> int:
    """Returns how many of them had not ended."""
    async with queue.db.transaction() as tx:
        unfinished = [job for job in await store.lock(tx, job_ids) if not job.ended_at]
        for job in unfinished:
            lifecycle.cancel(job)
        await store.save(tx, unfinished)
        if in_flight := [job.id for job in unfinished if not job.ended_at]:
            await clearance_store.add_stops(tx, [account_id], "cancel", job_ids=in_flight)
    queue.wake_relay()
    return len(unfinished)
