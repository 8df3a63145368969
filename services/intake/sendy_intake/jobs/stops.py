"""Fails jobs that can never go before they are due, which frees their credits.

A purge, a transfer or a leak writes one stop. No lease gets past it, so sending ends the moment that it commits, and
its jobs are then failed a batch at a time. A stop stays until the last of them has ended.
"""

from functools import partial

from sendy_intake.jobs import clearance, clearance_store, store
from sendy_intake.jobs.queue import Lock, Queue


async def drain_stops(queue: Queue, account_id: str = "") -> bool:
    """Fails one batch for each stop of the account, or of all, and tells whether more remain."""
    more = False
    for stop in await clearance_store.list_stops(queue.db, account_id):
        if found := await clearance_store.find_covered(queue.db, stop, store.BATCH_JOBS):
            queued = [job["id"] for job in found if job["status"] == "queued"]
            more |= await _fail_hopeless(queue, partial(store.lock, job_ids=queued))
        else:
            await clearance_store.delete_stop(queue.db, stop)
    return more


async def expire_jobs(queue: Queue) -> bool:
    return await _fail_hopeless(queue, store.lock_expired)


async def _fail_hopeless(queue: Queue, lock: Lock) -> bool:
    """Tells whether that was a full batch."""
    async with queue.db.send_path.transaction() as tx:
        if not (jobs := await lock(tx)):
            return False
        known = await clearance_store.read(tx, jobs)
        for job in jobs:
            clearance.clear(job, known.of(job))
        await store.save(tx, jobs)
    queue.wake_relay()
    return len(jobs) == store.BATCH_JOBS
