"""Finds jobs for a caller. An empty account id stands for the operator, who sees every account's."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from email.utils import parseaddr
from typing import TypeVar

from google.protobuf.timestamp_pb2 import Timestamp

from sendy.intake.v1 import jobs_pb2 as pb
from sendy.intake.v1.emails_pb2 import Email
from sendy.intake.v1.job_actions_pb2 import JobFilter
from sendy_common.db.database import Database, Queries
from sendy_common.errors import bad_field, not_found
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import Page, field_id, moment, one_line, page_size, path_id
from sendy_common.fields.addresses import parse_address, parse_domain
from sendy_common.fields.limits import MAX_RECIPIENTS, MAX_SUBJECT_LENGTH
from sendy_common.fields.streams import stream_name
from sendy_intake.jobs import store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.search import search_store
from sendy_intake.search.sources import Filters
from sendy_intake.search.views import email_view, job_view, timeline_entry

MAX_PAGE_BYTES = 2 * 1024 * 1024  # half of what a gRPC client takes by default
MAX_JOBS_IN_A_PAGE_OF_EMAILS = 2000
_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_LOOKUPS = Turns(2)  # so that an account which polls hard does not take every connection

View = TypeVar("View", pb.Job, Email)


async def get_job(db: Database, account_id: str, job_id: str) -> Job:
    async with _LOOKUPS.of(account_id):
        found = await store.get(db, [path_id(job_id, "job")])
    for job in found:
        if account_id in ("", job.account_id):
            return job
    raise not_found("job")


async def get_jobs_of_email(db: Database, account_id: str, email_id: str) -> list[Job]:
    async with _LOOKUPS.of(account_id):
        jobs = await store.get(db, await store.job_ids_of_email(db, path_id(email_id, "email")))
    if not jobs or jobs[0].account_id != account_id:
        raise not_found("email")
    return jobs


async def list_jobs(db: Database, account_id: str, request: pb.ListJobsRequest) -> pb.JobList:
    page, filters = Page.of(request), read_filters(request)
    if account_id and filters.account_id not in ("", account_id):
        return pb.JobList()
    filters.account_id = filters.account_id or account_id
    async with db.search(account_id) as tx:
        found = await search_store.search(tx, filters, page.before, page.fetch)
        views = await _page_of(tx, [[job_id] for job_id in found.job_ids[: page.size]], lambda jobs: job_view(*jobs))
    return pb.JobList(data=views, next_cursor=views[-1].id if len(views) < len(found.job_ids) else found.stopped_at)


async def list_emails(db: Database, account_id: str, page: Page, stream: str = "") -> tuple[list[Email], str]:
    """A page of emails, and the next cursor, which is an email's id."""
    filters = Filters(account_id, stream=stream and stream_name("stream", stream), first_of_email=True)
    async with db.search(account_id) as tx:
        before = await search_store.first_job_of(tx, account_id, page.before) or page.before
        found = await search_store.search(tx, filters, before, page.fetch, MAX_JOBS_IN_A_PAGE_OF_EMAILS)
        views = await _page_of(tx, await search_store.jobs_beside(tx, found.job_ids[: page.size]), email_view)
    more = found.stopped_at or len(views) < len(found.job_ids)
    return views, views[-1].id if more else ""


async def _page_of(tx: Queries, items: list[list[str]], view_of: Callable[[list[Job]], View]) -> list[View]:
    """Each item is the ids of its jobs. Gives as many as fit in a page, and always the first."""
    views: list[View] = []
    room = MAX_PAGE_BYTES
    for part in _parts(items):
        jobs = {job.id: job for job in await store.get(tx, [job_id for item in part for job_id in item])}
        for item in part:
            view = view_of([jobs[job_id] for job_id in item])
            room -= view.ByteSize()
            if room < 0 and views:
                return views
            views.append(view)
    return views


def _parts(items: list[list[str]]) -> Iterator[list[list[str]]]:
    """Little is read past the end of a page, and the event loop serves others in between."""
    start, jobs = 0, 0
    for end, item in enumerate(items, 1):
        jobs += len(item)
        if jobs >= MAX_RECIPIENTS or end == len(items):
            yield items[start:end]
            start, jobs = end, 0


async def list_events(db: Database, account_id: str, request: pb.ListJobEventsRequest) -> pb.Timeline:
    job = await get_job(db, account_id, request.id)
    page = Page(request.cursor or str(job.sequence + 1), page_size(request.limit))
    if not (page.before.isascii() and page.before.isdigit() and len(page.before) < 10):
        raise bad_field("cursor", "must be the `next_cursor` of an earlier page.")
    async with db.search(account_id) as tx:
        found = await search_store.timeline(tx, job.id, int(page.before), page.fetch)
    events, cursor = page.cut(found, lambda event: str(event.sequence))
    return pb.Timeline(data=map(timeline_entry, events), next_cursor=cursor)


def read_filters(request: pb.ListJobsRequest | JobFilter) -> Filters:
    filters = Filters(
        account_id=request.account_id and field_id("account_id", request.account_id),
        status=request.status,
        delivery_status=request.delivery_status,
        recipient_key=request.recipient and parse_address("recipient", request.recipient).key,
        idempotency_key=one_line("idempotency_key", request.idempotency_key, 256),
        message_id=one_line("message_id", request.message_id, 1000).strip(),
        email_id=request.email_id and field_id("email_id", request.email_id),
        stream=request.stream and stream_name("stream", request.stream),
        api_key_id=request.api_key_id and field_id("api_key_id", request.api_key_id),
        error_code=one_line("error_code", request.error_code, 100).strip(),
        template=one_line("template", request.template, 256).strip(),
        template_version=request.template_version,
        provider=one_line("provider", request.provider, 256).strip(),
        request_id=one_line("request_id", request.request_id, 256).strip(),
        subject=one_line("subject", request.subject, MAX_SUBJECT_LENGTH).strip(),
        resend_of=request.resend_of and field_id("resend_of", request.resend_of),
    )
    if request.template_version < 0:
        raise bad_field("template_version", "must be 1 or more.")
    if request.recipient_domain:
        filters.recipient_domain = parse_domain("recipient_domain", request.recipient_domain.strip().removeprefix("@"))
    if sender := one_line("from", getattr(request, "from"), 1000).strip():
        if "@" in sender[1:]:
            filters.sender_key = parse_address("from", parseaddr(sender)[1] or sender).key
        else:
            filters.sender_domain = parse_domain("from", sender.removeprefix("@"))
    if request.tag:
        name, colon, value = one_line("tag", request.tag, 513).partition(":")
        if not colon:
            raise bad_field("tag", "must be written as name:value.")
        filters.tag = (name, value)
    for field, value in request.ListFields():
        if isinstance(value, Timestamp):
            setattr(filters, field.name, min(max(moment(field.name, value), _EARLIEST), _LATEST))
    return filters
