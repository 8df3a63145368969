"""Moves an email to another time."""

from collections.abc import Sequence
from datetime import datetime

from sendy_intake.jobs import lifecycle, store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.redate import redate
from sendy_intake.jobs.stops import apply_stops


async def reschedule(queue: Queue, job_ids: Sequence[str], at: datetime) -> None:
    """Takes the jobs of one email."""
    async with queue.db.transaction() as tx:
        jobs = await store.lock(tx, job_ids)
        await redate(tx, jobs, at)
        stops = await store.list_stops(tx)
        for job in jobs:
            apply_stops(stops, job)  # first, since a stop covers no job that has changed after it
            lifecycle.reschedule(job, at)
        await store.save(tx, jobs)
        if any(job.scheduled_at == at for job in jobs):
            await store.set_scheduled_at(tx, jobs[0].email_id, at)
    queue.wake_relay()
