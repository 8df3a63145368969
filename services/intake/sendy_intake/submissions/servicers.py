"""The gRPC methods that take mail."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1 import emails_pb2 as pb
from sendy.intake.v1 import internal_pb2
from sendy_common.errors import bad_field, invalid
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import Page, field_id, moment
from sendy_common.fields.limits import MAX_BATCH_EMAILS, MAX_RECIPIENTS
from sendy_common.rpc.auth import Caller, require_domain
from sendy_common.rpc.serving import as_refusal
from sendy_common.runtime import logs
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.reschedule import reschedule
from sendy_intake.search import lookup
from sendy_intake.search.views import add_email_views, email_view
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.from_api import draft_from_api
from sendy_intake.submissions.from_smtp import draft_from_smtp
from sendy_intake.submissions.intake import Intake
from sendy_intake.submissions.policy import too_far_ahead
from sendy_intake.submissions.submit import Receipt


@dataclass
class Emails:
    queue: Queue
    intake: Intake
    _rescheduling: Turns = field(default_factory=partial(Turns, 1))

    async def send_email(self, request: pb.SendEmailRequest, caller: Caller) -> pb.Email:
        requests = [request]
        del request
        receipt = await self._send(requests, caller, batch=False)
        email = email_view(receipt.jobs)
        email.replayed = receipt.replayed
        return email

    async def send_batch(self, request: pb.SendBatchRequest, caller: Caller) -> pb.EmailList:
        requests = request.emails[: MAX_BATCH_EMAILS + 1]  # one more is enough to be refused
        del request
        receipt, reply = await self._send(requests, caller, batch=True), pb.EmailList()
        await add_email_views(reply.data, receipt.jobs)
        for email in reply.data:
            email.replayed = receipt.replayed
        return reply

    async def get_email(self, request: IdRequest, caller: Caller) -> pb.Email:
        return email_view(await lookup.get_jobs_of_email(self.queue.db, caller.account_id, request.id))

    async def list_emails(self, request: pb.ListEmailsRequest, caller: Caller) -> pb.EmailPage:
        if request.cursor and request.after:
            raise invalid("Give `cursor` or `after`, not both.")
        cursor = request.after and field_id("after", request.after)
        page = Page.of(PageRequest(limit=request.limit, cursor=cursor or request.cursor))
        emails, next_cursor = await lookup.list_emails(self.queue.db, caller.account_id, page, request.stream)
        return pb.EmailPage(data=emails, next_cursor=next_cursor, has_more=bool(next_cursor))

    async def update_email(self, request: pb.UpdateEmailRequest, caller: Caller) -> pb.Email:
        if not request.HasField("scheduled_at"):
            raise bad_field("scheduled_at", "is required. Nothing else about an email can be changed.")
        at = moment("scheduled_at", request.scheduled_at)
        jobs = await lookup.get_jobs_of_email(self.queue.db, caller.account_id, request.id)
        require_domain(caller, jobs[0].domain)
        if fault := too_far_ahead(at):
            raise fault
        if jobs[0].expires_at and jobs[0].expires_at <= at:
            raise bad_field("scheduled_at", "must be before the email's `expires_at`, or it could never be sent.")
        async with self._rescheduling.of(caller.account_id):
            await reschedule(self.queue, [job.id for job in jobs], at)
        jobs = await lookup.get_jobs_of_email(self.queue.db, caller.account_id, request.id)
        email = email_view(jobs)
        if jobs[0].scheduled_at != at:
            email.warnings.append("No job was moved, since each has ended or had an attempt.")
        return email

    async def cancel_email(self, request: IdRequest, caller: Caller) -> pb.Email:
        jobs = await lookup.get_jobs_of_email(self.queue.db, caller.account_id, request.id)
        require_domain(caller, jobs[0].domain)
        await self.queue.change([job.id for job in jobs], lifecycle.cancel)
        return await self.get_email(request, caller)

    async def _send(self, requests: list[pb.SendEmailRequest], caller: Caller, *, batch: bool) -> Receipt:
        """Empties the list once it is drafted. That frees a copy of the message."""

        def make() -> Draft:
            try:
                return draft_from_api(caller, requests, batch=batch)
            finally:
                requests.clear()

        jobs = sum(min(len(each.to) + len(each.cc) + len(each.bcc), MAX_RECIPIENTS) for each in requests)
        return await self.intake.submit(caller.account_id, make, jobs=jobs, size_bytes=caller.request_bytes)


@dataclass
class Mime:
    intake: Intake

    async def submit_mime(
        self, request: internal_pb2.SubmitMimeRequest, caller: Caller
    ) -> internal_pb2.SubmitMimeResponse:
        # Reading `content` copies it, but a large message comes alone.
        alone = len(request.submissions) == 1
        sizes = [caller.request_bytes] if alone else [len(each.content) for each in request.submissions]
        results = await asyncio.gather(*map(self._submit, request.submissions, sizes))
        return internal_pb2.SubmitMimeResponse(results=results)

    async def _submit(self, submission: internal_pb2.MimeSubmission, size_bytes: int) -> internal_pb2.MimeResult:
        logs.request_id.set(submission.request_id)
        try:
            make = partial(draft_from_smtp, submission)
            jobs = len(submission.recipients)
            receipt = await self.intake.submit(submission.account_id, make, jobs=jobs, size_bytes=size_bytes)
        except Exception as error:
            refusal = as_refusal(error)
            return internal_pb2.MimeResult(error_name=refusal.name, error_message=refusal.message)
        return internal_pb2.MimeResult(job_ids=[job.id for job in receipt.jobs])
