"""Brings jobs up to date from their events and from billing's charges."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, time

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.db.database import Row
from sendy_common.fields import new_id, timestamp
from sendy_intake import tables
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Rule
from sendy_intake.repair import replay, store
from sendy_intake.repair.books import Books
from sendy_intake.streams import store as stream_store

_CHARGED = "Billing has its charge. The record of its sending was lost with the database."
_BODY_LOST = "The database went back in time, and the message was lost before any record of its sending. Send it anew."


class JobRepair:
    """Call `begin` before Kafka is read, and `finish` last."""

    def __init__(self, books: Books, *, restored: bool) -> None:
        self._books = books
        self._tx = books.tx
        self._restored = restored
        self._newest_job: datetime | None = None
        self._history_is_whole = False  # whether Kafka reaches back to the database's own moment

    async def begin(self) -> None:
        self._newest_job = await store.begin(self._tx)
        if not self._restored:  # in a backup, events that waited for Kafka say nothing of what came after
            async for payloads in store.unpublished(self._tx, tables.outbox):
                await store.note_told(self._tx, {JobEvent.FromString(each).job_id for each in payloads})

    async def take_events(self, events: Sequence[JobEvent]) -> None:
        events = list(filter(replay.is_sendys, events))
        if newest := self._newest_job:
            self._history_is_whole |= any(each.time.ToDatetime(UTC) <= newest for each in events)
        job_ids = {each.job_id for each in events}
        await store.note_told(self._tx, job_ids)
        known = await store.states(self._tx, job_ids)
        await self._apply([e for e in events if e.job_id not in known or replay.is_news(e, *known[e.job_id])])

    async def take_charges(self, charges: Sequence[Row]) -> None:
        """Billing also asks intake what was accepted, so it may know of sends whose events never reached Kafka."""
        known = await store.states(self._tx, (each["job_id"] for each in charges))
        events = []
        for charge in charges:
            sequence, status, _ = known.get(charge["job_id"], (0, "", ""))
            if status != "accepted":
                events.append(_acceptance(charge, sequence + 1))
        await self._apply(events)

    async def index(self) -> None:
        await store.index_revived(self._tx)

    async def finish(self) -> None:
        went_back = self._restored or bool(+self._books.done)
        await self._change("bodies_lost", store.without_bodies(self._tx), _fail_for_its_body)
        doubtful = store.may_have_gone(self._tx, went_back=went_back, history_is_whole=self._history_is_whole)
        await self._change("outcomes_unknown", doubtful, lifecycle.await_choice)

    async def _change(self, name: str, batches: AsyncIterator[list[str]], rule: Rule) -> None:
        async for job_ids in batches:
            jobs = await job_store.lock(self._tx, job_ids)
            for job in jobs:
                rule(job)
            await job_store.save(self._tx, jobs)
            self._books.done[name] += sum(bool(job.unsaved_events) for job in jobs)

    async def _apply(self, events: Sequence[JobEvent]) -> None:
        if not events:
            return
        tx, books = self._tx, self._books
        jobs = {job.id: job for job in await job_store.lock(tx, list({each.job_id for each in events}))}
        scheduled = {job.id: job.scheduled_at for job in jobs.values()}
        books.taken.subtract(job.account_id for job in jobs.values() if job.status != "failed")
        revived = [jobs.setdefault(e.job_id, replay.revive(e)) for e in events if e.job_id not in jobs]
        if revived:
            await books.ensure_accounts(job.account_id for job in revived)
            await store.add_emails(tx, revived)
            await job_store.insert(tx, revived, stops_before=0)
        for event in events:
            replay.catch_up(jobs[event.job_id], event)
        await job_store.save_unpublished(tx, list(jobs.values()))
        books.taken.update(job.account_id for job in jobs.values() if job.status != "failed")
        for job in jobs.values():
            if job.scheduled_at and job.scheduled_at != scheduled.get(job.id, job.scheduled_at):
                await job_store.set_scheduled_at(tx, job.email_id, job.scheduled_at, None)
        for job_id in {each.job_id for each in events if each.type == "job.unsubscribed"}:
            await stream_store.mark_unsubscribed(tx, job_id)
        books.done["jobs_revived"] += len(revived)
        books.done["jobs_caught_up"] += await store.note_caught_up(tx, scheduled)


def _fail_for_its_body(job: Job) -> None:
    lifecycle.stop(job, "body_lost", _BODY_LOST)


def _acceptance(charge: Row, sequence: int) -> JobEvent:
    """On the day of the charge, so that the figures and the usage agree."""
    at = charge["created_at"]
    if charge["day"] not in (None, at.astimezone(UTC).date()):
        at = datetime.combine(charge["day"], time.max, UTC)
    made = datetime.fromtimestamp(int(charge["job_id"][:13].replace("-", ""), 16) / 1000, UTC)
    return JobEvent(
        id=new_id(),
        type="job.accepted",
        job_id=charge["job_id"],
        email_id=new_id(),
        account_id=charge["account_id"],
        sequence=sequence,
        status="accepted",
        delivery_status="unknown",
        attempts=1,
        detail=_CHARGED,
        time=timestamp(at),
        job_created_at=timestamp(min(made, at)),
    )
