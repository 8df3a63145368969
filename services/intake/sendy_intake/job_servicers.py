"""The gRPC methods on jobs, for accounts and the operator."""

from dataclasses import dataclass

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import admin_pb2, internal_pb2
from sendy.intake.v1 import jobs_pb2 as pb
from sendy_common.db.database import Database
from sendy_common.errors import bad_field
from sendy_common.fields import field_id, path_id
from sendy_common.rpc.auth import Caller
from sendy_intake.jobs.outcomes import Outcomes
from sendy_intake.jobs.queue import Queue
from sendy_intake.retention.servicers import Erasures
from sendy_intake.search import lookup, search_store
from sendy_intake.search.views import job_view


@dataclass
class Jobs:
    db: Database

    async def get_job(self, request: IdRequest, caller: Caller) -> pb.Job:
        return job_view(await lookup.get_job(self.db, caller.account_id, request.id))

    async def list_jobs(self, request: pb.ListJobsRequest, caller: Caller) -> pb.JobList:
        return await lookup.list_jobs(self.db, caller.account_id, request)

    async def list_job_events(self, request: pb.ListJobEventsRequest, caller: Caller) -> pb.Timeline:
        return await lookup.list_events(self.db, caller.account_id, request)


@dataclass
class JobAdmin(Jobs):
    queue: Queue
    outcomes: Outcomes

    search_jobs = Jobs.list_jobs
    get_any_job = Jobs.get_job
    list_any_job_events = Jobs.list_job_events

    async def create_job_event(self, request: admin_pb2.CreateJobEventRequest, _: Caller) -> pb.Job:
        if not request.delivery_status:
            raise bad_field("delivery_status", "is required.")
        feedback = internal_pb2.Feedback(
            job_id=path_id(request.id, "job"), delivery_status=request.delivery_status, detail=request.detail
        )
        return job_view(await self.outcomes.record_feedback(feedback))

    async def create_erasure(self, request: admin_pb2.CreateErasureRequest, caller: Caller) -> admin_pb2.Erasure:
        return await Erasures(self.queue).create_erasure(request, caller)

    async def get_queue(self, request: admin_pb2.GetQueueRequest, _: Caller) -> admin_pb2.Queue:
        account_id = request.account_id and field_id("account_id", request.account_id)
        return admin_pb2.Queue(**await search_store.queue_figures(self.db, account_id))
