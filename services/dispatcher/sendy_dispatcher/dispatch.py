"""Leases as many jobs as can start about now, and sees each through to its report."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from sendy.events.v1.events_pb2 import JobEvent
from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_common.chores import Chore
from sendy_common.limits import LARGE_MESSAGE_BYTES
from sendy_common.logs import log
from sendy_common.pacing import Pacer
from sendy_dispatcher.attempt import Attempts
from sendy_dispatcher.leases import Lease, Leases
from sendy_dispatcher.providers.routing import Router

MAX_LEASE_JOBS = 500
MAX_LARGE_BYTES = 64 * 1024 * 1024
# Every job sent and not yet reported would be sent again after a crash.
MAX_UNREPORTED_JOBS = 500
# Jobs that will start within this time are leased now, so that providers do not idle during a lease call.
LOOK_AHEAD_SECONDS = 0.25


class Dispatcher:
    def __init__(
        self,
        intake: QueueServiceStub,
        leases: Leases,
        attempts: Attempts,
        router: Router,
        poll_seconds: float,
    ) -> None:
        self._intake = intake
        self._leases = leases
        self._attempts = attempts
        self._router = router
        self._poll_seconds = poll_seconds
        self._chore = Chore("dispatch", self._lease_once, poll_seconds)
        self._tasks: set[asyncio.Task[None]] = set()
        self._room_freed = asyncio.Event()
        self._finish_times: deque[float] = deque(maxlen=MAX_LEASE_JOBS)
        self._pacer = Pacer(0.1, at_per_second=2500)
        self._sending = 0
        self._large_bytes = 0
        self._stopping = False

    def start(self) -> None:
        self._spawn(self._chore.run())

    async def stop(self, deadline_seconds: float) -> None:
        """Finishes what is in flight and hands back the rest, so that a deploy duplicates nothing."""
        self._stopping = True
        self._chore.stop()
        self._room_freed.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline_seconds):
                while self._tasks:
                    await asyncio.wait(self._tasks)

    async def wake_on(self, events: list[JobEvent]) -> None:
        if any(event.type == "job.queued" for event in events):
            self._chore.wake()

    def _room(self) -> int:
        while self._finish_times and self._finish_times[0] < time.monotonic() - LOOK_AHEAD_SECONDS:
            self._finish_times.popleft()
        if len(self._leases) - self._sending > MAX_UNREPORTED_JOBS:
            return 0
        return min(self._router.capacity(len(self._finish_times)) - self._sending, MAX_LEASE_JOBS)

    async def _lease_once(self) -> bool:
        room = self._room()
        if room <= min(self._sending, len(self._finish_times)) // 2:  # in a flood, wait for room for many
            self._room_freed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._poll_seconds):
                    await self._room_freed.wait()
            return True
        asked_at = time.monotonic()
        request = pb.LeaseRequest(max_jobs=room, max_large_bytes=MAX_LARGE_BYTES - self._large_bytes)
        leased = await self._intake.Lease(request)
        if leases := self._leases.hold(leased, asked_at):
            self._sending += len(leases)
            self._large_bytes += sum(map(_large_size, leases))
            self._spawn(self._start_all(leases, leased))
        self._pacer.count(len(leases))
        # In steady traffic, asking again is quicker than waiting to hear from Kafka.
        ask_again = leased.found_work or self._pacer.expects_more
        if ask_again and len(leases) < room:
            await self._pacer.pause()  # the queue is empty, so let it fill a little
        return ask_again

    async def _start_all(self, leases: list[Lease], leased: pb.LeaseResponse) -> None:
        stops = await self._attempts.check([lease.job for lease in leases])
        for lease, stop in zip(leases, stops, strict=True):
            self._spawn(self._see_through(lease, leased, stop))

    async def _see_through(self, lease: Lease, leased: pb.LeaseResponse, report: pb.AttemptReport | None) -> None:
        job = lease.job
        if report is None:
            report = await self._attempts.send(job, leased, lambda: not self._stopping and self._leases.is_safe(lease))
        self._sending -= 1
        if size := _large_size(lease):
            self._large_bytes -= size
            self._chore.wake()
        self._finish_times.append(time.monotonic())
        self._room_freed.set()
        result = report.error.code or ("accepted" if report.verdict == pb.VERDICT_ACCEPTED else "handed_back")
        log.info("attempt", job_id=job.id, request_id=job.request_id, provider=report.provider, result=result)
        await self._leases.end(lease, report)
        self._room_freed.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _large_size(lease: Lease) -> int:
    return lease.job.size_bytes if lease.job.size_bytes > LARGE_MESSAGE_BYTES else 0
