"""Records how attempts ended and what became of the mail.

A block is stored before the event that causes it, so by the time a job shows `bounced` or `complained`
the block is in force. Both steps can be repeated.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sendy.intake.v1.internal_pb2 import AttemptReport, Feedback
from sendy.suppression.v1.internal_pb2 import Recipient, SuppressRequest
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.delivery import SUPPRESSION_REASONS
from sendy_common.errors import not_found
from sendy_intake.jobs import lanes_store, lifecycle, store
from sendy_intake.jobs.lifecycle import Job, RetryPolicy
from sendy_intake.jobs.queue import Queue

SUPPRESS_SECONDS = 3


@dataclass
class Outcomes:
    queue: Queue
    suppression: CheckServiceStub
    policy: RetryPolicy

    async def report(self, reports: Sequence[AttemptReport]) -> None:
        by_job = defaultdict(list)
        for report in reports:
            by_job[report.job_id].append(report)
            await self._block_if_due(report.job_id, report.delivery_status)
        # First, or the jobs that come back would be leased again at once.
        if refused := [report for report in reports if report.lane_back_off_seconds > 0]:
            await lanes_store.back_off(self.queue.db.send_path, refused)

        def apply(job: Job) -> None:
            for report in by_job[job.id]:
                lifecycle.report(job, report, self.policy)

        await self.queue.change_on_send_path(lambda tx: store.lock(tx, list(by_job)), apply)

    async def record_feedback(self, feedback: Feedback) -> Job:
        if not feedback.from_shared_list:
            await self._block_if_due(feedback.job_id, feedback.delivery_status)
        jobs = await self.queue.change(
            [feedback.job_id],
            lambda job: lifecycle.record_feedback(job, feedback.delivery_status, feedback.detail, feedback.provider),
        )
        if not jobs:
            raise not_found("job")
        return jobs[0]

    async def _block_if_due(self, job_id: str, delivery_status: str) -> None:
        if reason := SUPPRESSION_REASONS.get(delivery_status):
            for job in await store.get(self.queue.db.send_path, [job_id]):
                if job.recipient:
                    recipient = Recipient(account_id=job.account_id, address=job.recipient)
                    request = SuppressRequest(recipient=recipient, reason=reason, job_id=job_id)
                    await self.suppression.Suppress(request, timeout=SUPPRESS_SECONDS)
