"""Ends many queued jobs at once: a transfer, a purge, or their own `expires_at`.

A transfer or purge writes one stop. No lease gets past it, so sending ends the moment it commits, and
its jobs are then failed a batch at a time. To a lease, a leaked key is a stop that never ends.
"""

from collections.abc import Iterable
from functools import partial

from sendy_common.db.database import Row
from sendy_intake.jobs import leaks, lifecycle, store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.senders_store import went_with


def apply_stops(stops: Iterable[Row], job: Job, *, may_send: bool = False) -> None:
    for stop in stops:
        if leaked_key_id := stop.get("api_key_id"):
            if leaked_key_id == job.api_key_id:
                leaks.cancel(job)
        elif stop["account_id"] != job.account_id or job.updated_at > stop["stopped_at"]:
            continue
        elif stop["domain"] is None:
            lifecycle.stop(job, "canceled", "An operator canceled all of the account's queued jobs.")
        elif went_with(stop["domain"], job.domain, may_still_send=may_send):
            lifecycle.stop(job, "domain_transferred", f"{stop['domain']} was transferred to another account.")


async def drain_stops(queue: Queue) -> bool:
    """Fails one batch for each stop, and tells whether more remain."""
    more = False
    stops = await store.list_stops(queue.db)
    for stop in stops:
        job_ids = await store.find_stopped(queue.db, stop["account_id"], stop["domain"], stop["stopped_at"])
        await queue.change(job_ids, partial(apply_stops, stops))
        if len(job_ids) == store.BATCH_JOBS:
            more = True
        else:
            await store.delete_stop(queue.db, stop["id"])
    return more


async def expire_jobs(queue: Queue) -> bool:
    return len(await queue.change_on_send_path(store.lock_expired, lifecycle.expire)) == store.BATCH_JOBS
