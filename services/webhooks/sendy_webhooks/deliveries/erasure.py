"""Takes what was erased out of the deliveries, so that no retry or replay posts it.

The event `address.erased` is the quick way to learn of an erasure. Intake's own list is the sure one: it does not wait
for Kafka, and it is read again from where a restored database left off.

A job's events may come after the news of its erasure, so the job is remembered.
"""

from collections.abc import Collection, Sequence
from datetime import UTC

from sendy.events.v1.events_pb2 import AccountEvent
from sendy.intake.v1.internal_erasures_pb2 import ErasedJob, ListErasedJobsRequest
from sendy.intake.v1.internal_erasures_pb2_grpc import ErasureLogServiceStub
from sendy_common.db.database import Database
from sendy_common.events.erasing import blank_set_aside, blanked
from sendy_common.fields import is_id, timestamp
from sendy_webhooks import tables
from sendy_webhooks.deliveries import erasure_store

BATCH_JOBS = 50


class CatchUp:
    def __init__(self, db: Database, intake: ErasureLogServiceStub) -> None:
        self._db = db
        self._intake = intake
        self.has_run = False

    async def run_once(self) -> None:
        done_before = await erasure_store.done_before(self._db)
        page = await self._intake.ListErasedJobs(ListErasedJobsRequest(erased_at=timestamp(done_before)))
        # A later erasure may yet commit behind one that is listed, so those are read again next time.
        settled_before = page.settled_before.ToDatetime(UTC)
        while page.jobs:
            await _erase(self._db, page.jobs)
            reached = page.next.erased_at.ToDatetime(UTC) if page.HasField("next") else settled_before
            await erasure_store.set_done_before(self._db, min(reached, settled_before))
            if not page.HasField("next"):
                break
            page = await self._intake.ListErasedJobs(page.next)
        self.has_run = True


async def erase(db: Database, event: AccountEvent) -> None:
    jobs = [
        ErasedJob(id=job_id, account_id=event.account_id, keeps_recipient=keeps_recipient)
        for job_ids, keeps_recipient in ((event.job_ids, False), (event.related_job_ids, True))
        for job_id in filter(is_id, job_ids)
    ]
    await _erase(db, jobs)


async def blank_deliveries(db: Database, job_ids: Collection[str]) -> None:
    """Of those jobs that are remembered as erased. Whoever adds either a delivery or such a job calls this afterwards,
    so that of two at once, one sees the other's."""
    erased = await erasure_store.erased_among(db, job_ids)
    for start in range(0, len(erased), BATCH_JOBS):
        async with db.transaction() as tx:
            changed = {
                each["id"]: event
                for each in await erasure_store.lock_deliveries(tx, erased[start : start + BATCH_JOBS])
                if (event := blanked(each["event"], keeps_recipient=each["keeps_recipient"])) != each["event"]
            }
            if changed:
                await erasure_store.replace_events(tx, changed)


async def _erase(db: Database, jobs: Sequence[ErasedJob]) -> None:
    with_endpoints = await erasure_store.with_endpoints(db, {job.account_id for job in jobs})
    if erased := {job.id: job.keeps_recipient for job in jobs if job.account_id in with_endpoints}:
        await erasure_store.remember(db, erased)
        await blank_deliveries(db, erased)
    await blank_set_aside(db, tables.set_aside_events, {job.id: job.keeps_recipient for job in jobs})
