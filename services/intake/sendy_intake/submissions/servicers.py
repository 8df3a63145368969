"""The gRPC methods that take mail."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import emails_pb2 as pb
from sendy.intake.v1 import internal_pb2
from sendy_common import logs
from sendy_common.auth import Caller
from sendy_common.limits import MAX_BATCH_EMAILS, MAX_RECIPIENTS
from sendy_common.serving import as_refusal
from sendy_intake.jobs import lifecycle, lookup
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.views import email_views
from sendy_intake.submissions.from_api import draft_from_api
from sendy_intake.submissions.from_smtp import draft_from_smtp
from sendy_intake.submissions.intake import Intake


@dataclass
class Emails:
    queue: Queue
    intake: Intake

    async def send_email(self, request: pb.SendEmailRequest, caller: Caller) -> pb.Email:
        return (await self._send([request], caller, batch=False))[0]

    async def send_batch(self, request: pb.SendBatchRequest, caller: Caller) -> pb.EmailList:
        return pb.EmailList(data=await self._send(request.emails, caller, batch=True))

    async def get_email(self, request: IdRequest, caller: Caller) -> pb.Email:
        return email_views(await lookup.get_jobs_of_email(self.queue.db, caller.account_id, request.id))[0]

    async def cancel_email(self, request: IdRequest, caller: Caller) -> pb.Email:
        jobs = await lookup.get_jobs_of_email(self.queue.db, caller.account_id, request.id)
        await self.queue.change([job.id for job in jobs], lifecycle.cancel)
        return await self.get_email(request, caller)

    async def _send(self, requests: Sequence[pb.SendEmailRequest], caller: Caller, *, batch: bool) -> list[pb.Email]:
        make = partial(draft_from_api, caller, requests, batch=batch)
        jobs = sum(
            min(len(each.to) + len(each.cc) + len(each.bcc), MAX_RECIPIENTS) for each in requests[:MAX_BATCH_EMAILS]
        )
        receipt = await self.intake.submit(caller.account_id, make, jobs=jobs, size_bytes=caller.request_bytes)
        return email_views(receipt.jobs, replayed=receipt.replayed)


@dataclass
class Mime:
    intake: Intake

    async def submit_mime(
        self, request: internal_pb2.SubmitMimeRequest, caller: Caller
    ) -> internal_pb2.SubmitMimeResponse:
        # A large message comes alone, so in a batch of several all are small.
        size_bytes = caller.request_bytes if len(request.submissions) == 1 else 0
        results = await asyncio.gather(*(self._submit(each, size_bytes) for each in request.submissions))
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
