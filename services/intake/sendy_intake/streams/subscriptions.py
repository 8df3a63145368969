"""What an unsubscribe link does. As with a bounce, the entry is stored before the event, and both can be repeated."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import subscriptions_pb2 as pb
from sendy.suppression.v1.internal_pb2 import Recipient, StreamEntry, StreamEntryRequest
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.errors import not_found
from sendy_common.fairness.quotas import Quota, Turns
from sendy_common.fields import first_id_at, path_id
from sendy_common.rpc.auth import Caller
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.outcomes import SUPPRESS_SECONDS
from sendy_intake.jobs.queue import Queue
from sendy_intake.streams import store

# Fewer than Envoy lets in, so that a flood on one account's links leaves room for the others'.
MAX_WAITING_CALLS = 400
# Whoever has a link can unsubscribe and undo without end. Past this it still works, but makes no more events.
MAX_EVENTS_A_JOB = 10
# The event of an older entry may have been made, and pruned from the timeline since.
ANNOUNCE_WITHIN = timedelta(days=1)


class Subscriptions:
    def __init__(self, queue: Queue, suppression: CheckServiceStub) -> None:
        self._queue = queue
        self._suppression = suppression
        self._lookups = asyncio.Semaphore(2)  # until the job is found, there is no account to charge
        self._waiting = Quota("unsubscribes", MAX_WAITING_CALLS, assured=10)
        self._turns = Turns(2)

    async def get_subscription(self, request: IdRequest, _: Caller) -> pb.Subscription:
        async with self._in_turn(request.id) as job:
            return await self._view(job, await self._suppression.GetStreamEntry(_naming(job), timeout=SUPPRESS_SECONDS))

    async def unsubscribe(self, request: IdRequest, _: Caller) -> pb.Subscription:
        async with self._in_turn(request.id) as job:
            entry = await self._suppression.AddUnsubscribe(_naming(job), timeout=SUPPRESS_SECONDS)
            if entry.job_id and entry.id > first_id_at(datetime.now(UTC) - ANNOUNCE_WITHIN):
                await self._announce(entry)
            return await self._view(job, entry)

    async def resubscribe(self, request: IdRequest, _: Caller) -> pb.Subscription:
        async with self._in_turn(request.id) as job:
            return await self._view(
                job, await self._suppression.RemoveUnsubscribe(_naming(job), timeout=SUPPRESS_SECONDS)
            )

    async def list_stream_names(self, request: IdRequest, _: Caller) -> pb.StreamNames:
        return pb.StreamNames(names=await store.names(self._queue.db, path_id(request.id, "account")))

    @asynccontextmanager
    async def _in_turn(self, job_id: str) -> AsyncIterator[Job]:
        async with self._lookups:
            job = next(iter(await job_store.get(self._queue.db, [path_id(job_id, "job")])), None)
        if job is None or not job.recipient:
            raise not_found("job")
        with self._waiting.take(job.account_id, 1):
            async with self._turns.of(job.account_id):
                yield job

    async def _view(self, job: Job, entry: StreamEntry) -> pb.Subscription:
        title = await store.title(self._queue.db, job.account_id, job.stream)
        return pb.Subscription(sender=job.sender or job.domain, stream=job.stream, title=title, reason=entry.reason)

    async def _announce(self, entry: StreamEntry) -> None:
        """The event takes the entry's id, so each entry gets one, whichever call comes this far."""
        async with self._queue.db.transaction() as tx:
            jobs = await job_store.lock(tx, [entry.job_id])
            announced = await store.unsubscribe_event_ids(tx, entry.job_id)
            if entry.id in announced or len(announced) >= MAX_EVENTS_A_JOB:
                return
            for job in jobs:
                lifecycle.record_unsubscribe(job, entry.id)
            await job_store.save(tx, jobs)
            await store.mark_unsubscribed(tx, entry.job_id)
        self._queue.wake_relay()


def _naming(job: Job) -> StreamEntryRequest:
    recipient = Recipient(account_id=job.account_id, address=job.recipient, stream=job.stream)
    return StreamEntryRequest(recipient=recipient, job_id=job.id)
