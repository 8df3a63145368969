"""The gRPC methods that dispatchers call."""

from dataclasses import dataclass
from datetime import timedelta

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.errors import not_found
from sendy_common.rpc.auth import Caller
from sendy_intake.jobs import bodies, leases, lifecycle, sent_store, store
from sendy_intake.jobs.outcomes import Outcomes
from sendy_intake.jobs.queue import Queue


@dataclass
class Dispatching:
    queue: Queue
    outcomes: Outcomes
    lease_period: timedelta

    async def lease(self, request: pb.LeaseRequest, _: Caller) -> pb.LeaseResponse:
        return await leases.lease(self.queue, request, self.lease_period)

    async def read_body(self, request: pb.ReadBodyRequest, _: Caller) -> pb.BodyChunk:
        chunk = await bodies.read_chunk(self.queue.db.send_path, self.queue.sealer, request.email_id, request.offset)
        if not chunk:
            raise not_found("message body")
        return pb.BodyChunk(content=chunk)

    async def renew(self, request: pb.LeaseList, _: Caller) -> pb.LeaseList:
        asked = ((lease.job_id, lease.token) for lease in request.leases)
        longest = self.lease_period + leases.LONGEST_RENEWAL
        renewed = await store.extend_leases(self.queue.db.send_path, asked, self.lease_period, longest)
        return pb.LeaseList(leases=[pb.JobLease(**row) for row in renewed])

    async def report(self, request: pb.ReportRequest, _: Caller) -> pb.ReportResponse:
        await self.outcomes.report(request.reports)
        return pb.ReportResponse()

    async def resume(self, request: pb.ResumeRequest, _: Caller) -> pb.ResumeResponse:
        jobs = await self.queue.change_on_send_path(
            lambda tx: store.lock_waiting_for(tx, request.name), lifecycle.resume
        )
        return pb.ResumeResponse(more=len(jobs) == store.CHUNK_JOBS)

    async def find_sent(self, request: pb.FindSentRequest, _: Caller) -> pb.FindSentResponse:
        job_id = await sent_store.only_job_with(self.queue.db, request.message_id, request.recipient)
        return pb.FindSentResponse(job_id=job_id or "")

    async def record_feedback(self, request: pb.Feedback, _: Caller) -> pb.RecordFeedbackResponse:
        await self.outcomes.record_feedback(request)
        return pb.RecordFeedbackResponse()
