"""Moves an email to another time, with its `Date` header, since mail programs sort by that and filters judge it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime

from sendy_common.db.database import Queries
from sendy_common.secrets.sealing import Sealer
from sendy_intake.jobs import bodies, lifecycle, store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue

_DRAFTING = timedelta(minutes=1)  # an email is dated this long, at most, before its jobs are made


async def reschedule(queue: Queue, job_ids: Sequence[str], at: datetime) -> None:
    """Takes the jobs of one email."""
    async with queue.db.transaction() as tx:
        jobs = await store.lock(tx, job_ids)
        date = max(at, jobs[0].read_at) if await _date_may_move(tx, queue.sealer, jobs) else None
        for job in jobs:
            lifecycle.reschedule(job, at)
        if any(job.unsaved_events for job in jobs):
            await store.set_scheduled_at(tx, jobs[0].email_id, at, date)
            await store.save(tx, jobs)
    queue.wake_relay()


async def _date_may_move(tx: Queries, sealer: Sealer, jobs: Sequence[Job]) -> bool:
    """Not once it has been sent, nor if it came by SMTP, nor if the sender's own date is not the time of sending."""
    first = jobs[0]
    may_be_smtp = first.to_count is None and not first.scheduled_at
    if may_be_smtp or any(job.attempts for job in jobs):
        return False
    found = bodies.DATE_AS_WE_WRITE_IT.search(
        (await bodies.read_chunk(tx, sealer, first.email_id, 0)).partition(b"\r\n\r\n")[0]
    )
    times_of_sending = (first.scheduled_at or first.created_at, first.created_at, first.updated_at)
    try:
        date = found and parsedate_to_datetime(found[0].decode())
    except ValueError:
        return False
    return date is not None and any(abs(date - each) <= _DRAFTING for each in times_of_sending)
