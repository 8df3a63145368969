"""Leases the jobs that flow control has room for, and sees each through to its report, whatever goes wrong."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any

from sendy.events.v1.events_pb2 import JobEvent
from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.runtime.chores import Chore
from sendy_common.runtime.logs import log
from sendy_common.runtime.pacing import Pace, Pacer
from sendy_dispatcher.attempt import Attempts, report_of_failure
from sendy_dispatcher.flow import LOOK_AHEAD_SECONDS, FlowControl
from sendy_dispatcher.leases import Lease, Leases

# Every job sent and not yet reported would be sent again after a crash.
MAX_UNREPORTED_JOBS = 500
# A stop waits this long for providers to answer, and then this long for intake to take the last reports.
STOP_SEND_SECONDS, STOP_REPORT_SECONDS = 20, 8
PACE = Pace(longest_seconds=0.06, at_per_second=100)


class Dispatcher:
    def __init__(
        self,
        leases: Leases,
        attempts: Attempts,
        flow: FlowControl,
        poll_seconds: float,
    ) -> None:
        self._leases = leases
        self._attempts = attempts
        self._flow = flow
        self._chore = Chore("dispatch", self._lease_once, poll_seconds)
        self._tasks: set[asyncio.Task[None]] = set()
        self._sends: set[asyncio.Timeout] = set()  # the deadlines of those that have reached a provider
        self._room_freed = asyncio.Event()
        self._pacer = Pacer(PACE)
        self._stopping = False

    def start(self) -> None:
        self._spawn(self._chore.run())

    async def stop(self) -> None:
        """Finishes what is in flight and hands back the rest, so that a deploy duplicates nothing. A relay may take
        ten minutes to answer, though, so a send that is slow is cut off and retried."""
        self._stopping = True
        self._chore.stop()
        self._room_freed.set()
        await self._finish_within(STOP_SEND_SECONDS)
        for deadline in self._sends:
            if not deadline.expired():
                deadline.reschedule(0)
        await self._finish_within(STOP_REPORT_SECONDS)

    async def _finish_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks:
                    await asyncio.wait(self._tasks)

    async def wake_on(self, events: list[JobEvent]) -> None:
        if any(event.type == "job.queued" for event in events):
            self._chore.wake()

    async def _lease_once(self) -> bool:
        request = self._flow.request()
        if not request.max_jobs or self._leases.at_risk - self._flow.jobs_leased > MAX_UNREPORTED_JOBS:
            await self._wait_for_room()
            return True
        leases, leased = await self._leases.take(request)
        more_may_wait = self._flow.take(request, leased.jobs)
        if leases:
            self._spawn(self._start_all(leases, leased))
        self._pacer.count(len(leases))
        if more_may_wait:
            if not self._flow.has_room_for_many:
                await self._wait_for_room()
            return True
        # In steady traffic, asking again is quicker than waiting for Kafka's event. But jobs that wait for room
        # can come only when an attempt ends, and that wakes the loop.
        ask_again = leased.found_work or (self._pacer.expects_more and not self._flow.has_full_senders)
        if ask_again:
            await self._pacer.pause()  # the queue is empty, so let it fill a little
        return ask_again

    async def _wait_for_room(self) -> None:
        """Never for long, since other accounts and routes may have room already."""
        self._room_freed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_AHEAD_SECONDS):
                await self._room_freed.wait()

    async def _start_all(self, leases: Sequence[Lease], leased: pb.LeaseResponse) -> None:
        stops = await self._attempts.check([lease.job for lease in leases])
        for lease, stop in zip(leases, stops, strict=True):
            self._spawn(self._attempt_and_report(lease, leased, stop))

    async def _attempt_and_report(self, lease: Lease, leased: pb.LeaseResponse, stop: pb.AttemptReport | None) -> None:
        job = lease.job
        try:
            report = stop or await self._send(lease, leased)
        except Exception as error:
            report = await report_of_failure(job, error)
        if self._flow.finish(job):
            self._chore.wake()
        if self._flow.has_room_for_many:
            self._room_freed.set()
        result = report.error.code or ("accepted" if report.verdict == pb.VERDICT_ACCEPTED else "handed_back")
        log.info("attempt", job_id=job.id, request_id=job.request_id, provider=report.provider, result=result)
        del leased  # it holds every message of the lease, and a report may wait long
        await self._leases.end(lease, report)

    async def _send(self, lease: Lease, leased: pb.LeaseResponse) -> pb.AttemptReport:
        def may_start() -> bool:
            if self._stopping or not self._leases.is_safe(lease):
                return False
            self._sends.add(deadline)
            return True

        async with asyncio.timeout(self._leases.seconds_left(lease)) as deadline:
            try:
                return await self._attempts.send(lease.job, leased, may_start)
            finally:
                self._sends.discard(deadline)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
