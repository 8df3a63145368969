"""Cancels the jobs of leaked keys.

No lease starts such a job, however late it turns up (`stops.py`). So sending ends the moment that a leak is stored,
and what follows only fails the jobs before their time and frees their credits.
"""

from collections.abc import Sequence
from datetime import timedelta

from sendy_intake.jobs import leak_store, lifecycle, store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue

# A revoked key stays cached for seconds, and a submission that it began may be slow to commit.
WATCH_FOR = timedelta(minutes=2)
ROUND_JOBS = 5 * store.BATCH_JOBS


def cancel(job: Job) -> None:
    lifecycle.stop(job, "canceled", "The API key that sent it, or one that this key came from, was reported as leaked.")


async def cancel_all(queue: Queue, account_id: str, key_ids: Sequence[str]) -> int:
    """Returns how many are queued. The end of a long queue is left to `drain_leaks`."""
    async with queue.db.search(account_id) as tx:
        queued = await leak_store.count_queued(tx, account_id, key_ids)
    await _cancel_some(queue, account_id, key_ids)
    return queued


async def drain_leaks(queue: Queue) -> bool:
    """One round for each account, and tells whether more remain. A key is watched until its last attempt has ended."""
    more = False
    for leak in await leak_store.list_canceling(queue.db, WATCH_FOR):
        statuses = await _cancel_some(queue, leak["account_id"], leak["key_ids"])
        more = more or statuses.count("queued") == ROUND_JOBS
        if leak["old"] and not statuses:
            await leak_store.finish_canceling(queue.db, leak["old"])
    return more


async def _cancel_some(queue: Queue, account_id: str, key_ids: Sequence[str]) -> list[str]:
    """Returns the status that each unfinished job was found in."""
    async with queue.db.search(account_id) as tx:
        found = await leak_store.find_unfinished(tx, account_id, key_ids, ROUND_JOBS)
    queued = [job["id"] for job in found if job["status"] == "queued"]
    for start in range(0, len(queued), store.BATCH_JOBS):
        await queue.change(queued[start : start + store.BATCH_JOBS], cancel)
    return [job["status"] for job in found]
