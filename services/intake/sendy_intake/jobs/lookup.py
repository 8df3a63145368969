"""Finds jobs for a caller. An empty account id stands for the operator, who sees every account's."""

from datetime import UTC, datetime
from operator import attrgetter

from sendy.intake.v1 import jobs_pb2 as pb
from sendy_common.addresses import parse_address
from sendy_common.database import Database
from sendy_common.errors import invalid, not_found
from sendy_common.fields import Page, field_id, moment, one_line, page_size, path_id
from sendy_intake.jobs import search_store, store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.views import job_view, timeline_entry

_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


async def get_job(db: Database, account_id: str, job_id: str) -> Job:
    for job in await store.get(db, [path_id(job_id, "job")]):
        if account_id in ("", job.account_id):
            return job
    raise not_found("job")


async def get_jobs_of_email(db: Database, account_id: str, email_id: str) -> list[Job]:
    jobs = await store.get(db, await store.job_ids_of_email(db, path_id(email_id, "email")))
    if not jobs or jobs[0].account_id != account_id:
        raise not_found("email")
    return jobs


async def list_jobs(db: Database, account_id: str, request: pb.ListJobsRequest) -> pb.JobList:
    page, filters = Page.of(request), _filters(request)
    if account_id and filters.account_id not in ("", account_id):
        return pb.JobList()
    filters.account_id = filters.account_id or account_id
    async with db.search(account_id) as tx:
        jobs, cursor = page.cut(await search_store.search(tx, filters, page), attrgetter("id"))
    return pb.JobList(data=map(job_view, jobs), next_cursor=cursor)


async def list_events(db: Database, account_id: str, request: pb.ListJobEventsRequest) -> pb.Timeline:
    job = await get_job(db, account_id, request.id)
    page = Page(request.cursor or str(job.sequence + 1), page_size(request.limit))
    if not (page.before.isascii() and page.before.isdigit() and len(page.before) < 10):
        raise invalid("`cursor` must be the `next_cursor` of an earlier page.")
    found = await search_store.timeline(db, job.id, int(page.before), page.fetch)
    events, cursor = page.cut(found, lambda event: str(event.sequence))
    return pb.Timeline(data=map(timeline_entry, events), next_cursor=cursor)


def _filters(request: pb.ListJobsRequest) -> search_store.Filters:
    filters = search_store.Filters(
        account_id=request.account_id and field_id("account_id", request.account_id),
        status=request.status,
        delivery_status=request.delivery_status,
        recipient_key=request.recipient and parse_address("recipient", request.recipient).key,
        idempotency_key=one_line("idempotency_key", request.idempotency_key, 256),
        message_id=one_line("message_id", request.message_id, 1000).strip(),
    )
    if request.tag:
        name, colon, value = one_line("tag", request.tag, 513).partition(":")
        if not colon:
            raise invalid("`tag` must be written as name:value.")
        filters.tag = (name, value)
    if request.HasField("created_after"):
        filters.created_after = min(max(moment("created_after", request.created_after), _EARLIEST), _LATEST)
    if request.HasField("created_before"):
        filters.created_before = min(max(moment("created_before", request.created_before), _EARLIEST), _LATEST)
    return filters
