"""The gRPC methods that act on jobs, for accounts and the operator."""

from dataclasses import dataclass, field
from functools import partial

from prometheus_client import Counter

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1.emails_pb2 import Email
from sendy.intake.v1.job_actions_pb2 import JobActionRequest, JobActionResult, JobFilter
from sendy.intake.v1.jobs_pb2 import Job
from sendy_common.errors import bad_field
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import Page, quoted
from sendy_common.rpc import api, auditing
from sendy_common.rpc.auth import Caller, require_domain
from sendy_common.runtime.logs import log
from sendy_intake.actions import bulk, canceling
from sendy_intake.actions.resending import Resender
from sendy_intake.jobs.queue import Queue
from sendy_intake.search import lookup
from sendy_intake.search.sources import Filters
from sendy_intake.search.views import email_view, job_view
from sendy_intake.submissions.draft import required_key

ACTED_ON = Counter("sendy_job_actions", "Jobs that a bulk action canceled, retried or resent.", ["action"])


@dataclass
class JobActions:
    queue: Queue
    resender: Resender
    _steps: Turns = field(default_factory=partial(Turns, 1))
    _resends: Turns = field(default_factory=partial(Turns, 2))  # each may have a body of 40 MB in memory

    async def resend_job(self, request: IdRequest, caller: Caller) -> Email:
        key = required_key(caller)
        job = await lookup.get_job(self.queue.db, caller.account_id, request.id)
        async with self._resends.of(caller.account_id):
            receipt = await self.resender.resend(job, caller, key)
        auditing.concerns(job.account_id)
        email = email_view(receipt.jobs)
        email.replayed = receipt.replayed
        return email

    async def cancel_job(self, request: IdRequest, caller: Caller) -> Job:
        job = await lookup.get_job(self.queue.db, caller.account_id, request.id)
        require_domain(caller, job.domain)
        await canceling.cancel_jobs(self.queue, job.account_id, [job.id])
        return job_view(await lookup.get_job(self.queue.db, caller.account_id, job.id))

    async def cancel_jobs(self, request: JobActionRequest, caller: Caller) -> JobActionResult:
        return await self._step("cancel", bulk.cancel(self.queue), request, caller)

    async def retry_jobs_now(self, request: JobActionRequest, caller: Caller) -> JobActionResult:
        return await self._step("retry-now", bulk.retry_now(self.queue, _filters(request.filter)), request, caller)

    async def resend_jobs(self, request: JobActionRequest, caller: Caller) -> JobActionResult:
        return await self._step("resend", bulk.resend(self.resender, _filters(request.filter)), request, caller)

    resend_any_job = resend_job
    cancel_any_jobs = cancel_jobs
    retry_any_jobs_now = retry_jobs_now
    resend_any_jobs = resend_jobs

    async def _step(self, name: str, action: bulk.Action, request: JobActionRequest, caller: Caller) -> JobActionResult:
        filters, before = _filters(request.filter), Page.of(PageRequest(cursor=request.cursor)).before
        if caller.account_id and filters.account_id not in ("", caller.account_id):
            return JobActionResult()
        filters.account_id = filters.account_id or caller.account_id
        async with self._steps.of(caller.account_id):
            step = bulk.Step(filters, caller, before)
            await bulk.take_step(self.queue, step, action, dry_run=request.dry_run)
        if step.refusal and not step.count:
            raise step.refusal
        if step.count and not request.dry_run:
            ACTED_ON.labels(name).inc(step.count)
            log.info("acted on jobs", action=name, account_id=filters.account_id, jobs=step.count)
        return JobActionResult(
            count=step.count, skipped=step.skipped.total(), next_cursor=step.before, skipped_for=step.skipped
        )


def _filters(given: JobFilter) -> Filters:
    if not given.ListFields():
        raise bad_field("filter", "may not be empty. Give at least one filter, such as `status` or `created_after`.")
    for each, value in given.ListFields():
        if value == 0 or (isinstance(value, str) and not value.strip()):
            raise bad_field(f"filter.{each.name}", "is empty. Give it a value, or leave it out.")
        if (values := api.allowed_values(each)) and value not in values:
            raise bad_field(f"filter.{each.name}", f"must be one of {', '.join(values)}, not {quoted(value)}.")
    return lookup.read_filters(given)
