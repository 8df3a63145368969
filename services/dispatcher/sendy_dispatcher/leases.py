"""The leases that this dispatcher has: taking and renewing them, and ending each with a report."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import dataclass

from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_common.delivery import SUPPRESSION_REASONS
from sendy_common.errors import is_outage, is_unavailable
from sendy_common.fairness.batcher import Batcher
from sendy_common.runtime.chores import SET_ASIDE
from sendy_common.runtime.logs import log
from sendy_common.runtime.pacing import Pace, Pacer

REPORT_RETRY_SECONDS = 0.5
# A report of a bounce needs suppression, which may be down. So only a few are tried at once, and those that wait do not
# count as unreported: their mail was not delivered, so a crash cannot duplicate it.
BOUNCE_REPORTS_AT_ONCE = 8
MAX_WAITING_BOUNCES = 10_000
PACE = Pace(longest_seconds=0.1, at_per_second=100)
# A job that has waited this long for a provider is handed back.
START_WITHIN_SECONDS = 600
# Room for a send to get under way, so that it does not start just as the lease runs out.
SAFE_FRACTION = 0.8

_set_aside = SET_ASIDE.labels("dispatcher")


@dataclass(slots=True, eq=False)
class Lease:
    job: pb.LeasedJob
    token: str
    taken_at: float
    confirmed_at: float  # when we asked, which is before intake started the period


class Leases:
    def __init__(self, intake: QueueServiceStub, for_renewals: QueueServiceStub, longest_send_seconds: float) -> None:
        self._intake = intake
        # A channel of their own takes strict turns among replicas, so a frozen one cannot get every renewal.
        self._for_renewals = for_renewals
        # No lease is renewed beyond this, so that no fault of ours can keep a job for ever.
        self._limit_seconds = START_WITHIN_SECONDS + longest_send_seconds
        self._leased: set[Lease] = set()
        self._bounce_turns = asyncio.Semaphore(BOUNCE_REPORTS_AT_ONCE)
        self._waiting_bounces = 0
        self._waits_reported: set[asyncio.Future[None]] = set()
        self._any_leased = asyncio.Event()
        self._period_seconds = 0.0
        self._pacer = Pacer(PACE)
        self._reports = Batcher(self._send_reports, ready=self._pacer.pause, max_waiting_weight=100_000)

    @property
    def at_risk(self) -> int:
        """Those that a crash could make send twice, or that are yet to be tried."""
        return len(self._leased) - min(self._waiting_bounces, MAX_WAITING_BOUNCES)

    async def take(self, request: pb.LeaseRequest) -> tuple[list[Lease], pb.LeaseResponse]:
        asked_at = time.monotonic()
        response = await self._intake.Lease(request)
        leases = [Lease(job, response.token, asked_at, asked_at) for job in response.jobs]
        if leases:
            self._period_seconds = response.lease_seconds
            self._leased.update(leases)
            self._any_leased.set()
        return leases, response

    def is_safe(self, lease: Lease) -> bool:
        """Whether a send may start on it."""
        now = time.monotonic()
        fresh = now - lease.confirmed_at < self._period_seconds * SAFE_FRACTION
        return fresh and now - lease.taken_at < START_WITHIN_SECONDS

    def seconds_left(self, lease: Lease) -> float:
        return lease.taken_at + self._limit_seconds - time.monotonic()

    async def renew(self) -> bool:
        await self._any_leased.wait()
        await asyncio.sleep(self._period_seconds / 8)
        if not self._leased:
            self._any_leased.clear()
        now = time.monotonic()
        ageing = {
            (lease.job.id, lease.token): lease
            for lease in self._leased
            if now - lease.confirmed_at > self._period_seconds / 8 and self.seconds_left(lease) > 0
        }
        if ageing:
            request = pb.LeaseList(leases=[pb.JobLease(job_id=job_id, token=token) for job_id, token in ageing])
            for renewed in (await self._for_renewals.Renew(request, timeout=self._period_seconds / 6)).leases:
                ageing[renewed.job_id, renewed.token].confirmed_at = now
        return True

    async def end(self, lease: Lease, report: pb.AttemptReport) -> None:
        report.job_id, report.token = lease.job.id, lease.token
        blocks = report.delivery_status in SUPPRESSION_REASONS
        reported = asyncio.get_running_loop().create_future()
        if report.waits_for:
            self._waits_reported.add(reported)
        self._waiting_bounces += blocks
        try:
            await self._report(report, blocks=blocks)
        finally:
            self._leased.remove(lease)
            self._waiting_bounces -= blocks
            self._waits_reported.discard(reported)
            reported.set_result(None)

    async def resume(self, name: str) -> bool:
        """Makes jobs that wait for it due, once intake knows of those that wait here. True if more may be left."""
        if self._waits_reported:
            await asyncio.wait(self._waits_reported)
        return bool((await self._intake.Resume(pb.ResumeRequest(name=name), wait_for_ready=True)).more)

    async def _report(self, report: pb.AttemptReport, *, blocks: bool) -> None:
        """Keeps reporting until intake has it. Giving up would send an accepted message again."""
        alone = blocks
        while True:
            async with self._bounce_turns if blocks else nullcontext():
                try:
                    await (self._send_reports([report]) if alone else self._reports.submit(report))
                    return
                except Exception as error:
                    if not is_unavailable(error) and not alone:
                        log.warning("report refused", job_id=report.job_id, cause=str(error)[:300])
                        alone = True  # in case it is the cause, and would spoil every batch
                    if not is_outage(error) and not _can_try_again(report):
                        # The lease runs out, and the job is tried again.
                        _set_aside.inc()
                        log.error("report set aside", job_id=report.job_id, exc_info=error)
                        return
                await asyncio.sleep(REPORT_RETRY_SECONDS)

    async def _send_reports(self, reports: list[pb.AttemptReport]) -> list[None]:
        self._pacer.count(len(reports))
        await self._intake.Report(pb.ReportRequest(reports=reports))
        return [None] * len(reports)


def _can_try_again(report: pb.AttemptReport) -> bool:
    """For a report that intake would not take. It loses the provider's words, the one part that comes from outside."""
    had_words = bool(report.reply or report.error.message)
    report.reply = ""
    if report.HasField("error"):
        report.error.message = ""
    return had_words or report.verdict == pb.VERDICT_ACCEPTED
