"""Hands due jobs to dispatchers, and takes back those whose dispatcher has gone silent."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.db.database import Queries, Row
from sendy_common.fairness.precedence import FairQueue
from sendy_common.fields import new_id
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_intake.jobs import bodies, clearance, clearance_store, lanes, lanes_store, lifecycle, store
from sendy_intake.jobs.lifecycle import Job, RetryPolicy
from sendy_intake.jobs.queue import Queue

MAX_INLINE_BYTES = 8 * 1024 * 1024
# However a dispatcher may have gone wrong, its jobs come back in the end.
LONGEST_RENEWAL = timedelta(hours=1)


async def lease(queue: Queue, request: pb.LeaseRequest, period: timedelta) -> pb.LeaseResponse:
    token, room = new_id(), lanes.Room.of(request)
    turn = await lanes_store.take_turn(queue.db.send_path, room)
    if not (turn.lanes or request.probe_routes):
        return pb.LeaseResponse(found_work=turn.more)
    async with queue.db.send_path.transaction() as tx:
        due = await _lock_due(tx, turn.lanes, room, request.probe_routes)
        jobs = list(_that_fit(_in_turns(due.values()), request.max_large_bytes))
        if not jobs:
            return pb.LeaseResponse(found_work=turn.more)
        known = await clearance_store.read(tx, jobs)
        started = [job for job in jobs if clearance.clear(job, known.of(job))]
        for job in started:
            lifecycle.start_attempt(job, token, period)
        small_ids = (job.email_id for job in started if job.size_bytes <= LARGE_MESSAGE_BYTES)
        small = await bodies.read_many(tx, queue.sealer, small_ids)
        await store.save(tx, jobs)
    queue.wake_relay()
    return pb.LeaseResponse(
        token=token,
        lease_seconds=period.total_seconds(),
        jobs=[_leased(due[job.id], known.signers[job.account_id, job.domain]) for job in started],
        bodies=small,
        keys={domain["id"]: _signing_key(domain) for domain in known.signers.values()},
        found_work=True,
    )


class _Due(NamedTuple):
    job: Job
    route: str
    bulk: bool


async def _lock_due(
    tx: Queries, due_lanes: list[lanes.Lane], room: lanes.Room, probe_routes: Iterable[str]
) -> dict[str, _Due]:
    """By job id."""
    due: dict[str, _Due] = {}
    for route in probe_routes:
        if len(due) < room.jobs:
            for job, bulk in await lanes_store.lock_probe(tx, route, room):
                due[job.id] = _Due(job, route, bulk)
    if dealt := lanes.deal(due_lanes, replace(room, jobs=room.jobs - len(due))):
        by_name = {(lane.account_id, lane.stream): lane for lane in dealt}
        for job in await lanes_store.lock_dealt(tx, dealt):
            lane = by_name[job.account_id, job.stream]
            due[job.id] = _Due(job, lane.route, lane.bulk)
    return due


def _in_turns(due: Iterable[_Due]) -> list[Job]:
    """The dispatcher starts them in this order."""
    waiting: FairQueue[Job] = FairQueue()
    for each in due:
        waiting.add(each.job, each.job.account_id, each.job.stream, bulk=each.bulk)
    return list(iter(waiting.pop, None))


def _that_fit(jobs: list[Job], large_room: int) -> Iterator[Job]:
    inline_room = MAX_INLINE_BYTES
    for job in jobs:
        if job.size_bytes > LARGE_MESSAGE_BYTES:
            if large_room > 0:
                large_room -= job.size_bytes
                yield job
        elif inline_room > 0:
            inline_room -= job.size_bytes
            yield job


def _leased(due: _Due, domain: Row) -> pb.LeasedJob:
    job = due.job
    return pb.LeasedJob(
        id=job.id,
        email_id=job.email_id,
        account_id=job.account_id,
        recipient=job.recipient,
        envelope_sender=job.envelope_sender,
        domain_id=domain["id"],
        size_bytes=job.size_bytes,
        request_id=job.request_id,
        route=due.route,
        stream=job.stream,
        bulk=due.bulk,
        attempts=job.attempts,
    )


def _signing_key(domain: Row) -> pb.SigningKey:
    return pb.SigningKey(
        domain=domain["name"],
        selector=domain["selector"],
        previous_selector=domain["previous_selector"],
        sealed_private_key=domain["sealed_private_key"],
    )


@dataclass
class LeaseExpiry:
    """A dispatcher cannot renew or report while intake or Postgres is away. So no lease expires until this
    replica has been in touch with Postgres, without a gap, for a whole lease period."""

    queue: Queue
    policy: RetryPolicy
    lease_seconds: float
    _watching_since: float = 0
    _last_contact: float = float("-inf")

    @property
    def every_seconds(self) -> float:
        return self.lease_seconds / 8

    async def run_once(self) -> bool:
        try:
            jobs = await self.queue.change_on_send_path(store.lock_abandoned, self._interrupt)
        except Exception:
            self._last_contact = float("-inf")
            raise
        self._touch()
        return len(jobs) == store.BATCH_JOBS and all(job.unsaved_events for job in jobs)

    def _interrupt(self, job: Job) -> None:
        if self._touch() >= self.lease_seconds:
            lifecycle.interrupt(job, self.policy)

    def _touch(self) -> float:
        """Notes a contact with Postgres, and returns for how long there has been no gap."""
        now = time.monotonic()
        if now - self._last_contact > self.lease_seconds / 2:
            self._watching_since = now
        self._last_contact = now
        return now - self._watching_since
