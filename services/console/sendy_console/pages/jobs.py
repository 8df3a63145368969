"""Finding a job and reading its timeline, for an account or across all of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from email.utils import parseaddr
from typing import Any

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import jobs_pb2 as pb
from sendy_common import api
from sendy_common.addresses import parse_address
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import MAX_PAGE_SIZE, is_id, one_line, quoted
from sendy_console.context import Context, Flash, Page

STATUSES = api.allowed_values(pb.Job.DESCRIPTOR.fields_by_name["status"])
DELIVERY_STATUSES = api.allowed_values(pb.Job.DESCRIPTOR.fields_by_name["delivery_status"])[1:]


async def show_jobs(ctx: Context) -> Response:
    try:
        jobs = await _search(ctx)
    except SendyError as error:
        if error.name != "invalid_request":
            raise
        ctx.error, jobs = error, pb.JobList()
    return ctx.render("jobs.html", jobs=jobs, statuses=STATUSES, delivery_statuses=DELIVERY_STATUSES)


async def show_job(ctx: Context) -> Response:
    job = await _get_job(ctx, ctx.id)
    list_events = ctx.api.all_jobs.ListAnyJobEvents if ctx.site.for_operator else ctx.api.jobs.ListJobEvents
    timeline = await ctx.call(list_events, pb.ListJobEventsRequest(id=job.id, limit=MAX_PAGE_SIZE))
    return ctx.render("job.html", job=job, timeline=timeline.data[::-1])


async def cancel(ctx: Context) -> Flash:
    job = await _get_job(ctx, ctx.id)
    email = await ctx.call(ctx.api.emails.CancelEmail, IdRequest(id=job.email_id))
    canceled = sum(each.error.code == "canceled" for each in email.jobs)
    return Flash(f"Canceled for {canceled} of {len(email.jobs)} recipients.")


async def _get_job(ctx: Context, job_id: str) -> pb.Job:
    get = ctx.api.all_jobs.GetAnyJob if ctx.site.for_operator else ctx.api.jobs.GetJob
    return await ctx.call(get, IdRequest(id=job_id))


async def _search(ctx: Context) -> pb.JobList:
    """There is one search box. Its text is tried as each thing that it could be, until one finds jobs."""
    text = one_line("search", ctx.query("q"), 1000)
    if is_id(text) and (found := await _find_by_id(ctx, text)):
        return pb.JobList(data=found)
    list_jobs = ctx.api.all_jobs.SearchJobs if ctx.site.for_operator else ctx.api.jobs.ListJobs
    filters = _filters(ctx)
    unfinished = []
    for reading in _readings(text):
        jobs = await ctx.call(list_jobs, pb.ListJobsRequest(**filters, **reading))
        if jobs.data:
            return jobs
        unfinished.append(jobs.next_cursor)
    return pb.JobList(next_cursor=max(unfinished, default=""))


async def _find_by_id(ctx: Context, text: str) -> list[pb.Job]:
    async def as_job() -> list[pb.Job]:
        return [await _get_job(ctx, text)]

    async def as_email() -> list[pb.Job]:
        return list((await ctx.call(ctx.api.emails.GetEmail, IdRequest(id=text))).jobs)

    for find in (as_job,) if ctx.site.for_operator else (as_job, as_email):
        try:
            return await find()
        except SendyError as error:
            if error.name != "not_found":
                raise
    return []


def _readings(text: str) -> Iterator[dict[str, Any]]:
    if not text:
        yield {}
        return
    if "@" in text:
        with suppress(SendyError):
            yield {"recipient": parse_address("search", parseaddr(text)[1] if text.endswith(">") else text).key}
        yield {"message_id": text}
    if len(text) <= 256:
        yield {"idempotency_key": text}
    if len(text) <= 513 and (":" in text or "=" in text):
        yield {"tag": re.sub(r"\s*[:=]\s*", ":", text, count=1)}


def _filters(ctx: Context) -> dict[str, Any]:
    state = ctx.query("state")
    return {
        "delivery_status" if state in DELIVERY_STATUSES else "status": state,
        "created_after": _moment(ctx.query("from"), time.min),
        "created_before": _moment(ctx.query("to"), time.max),
        "account_id": ctx.query("account"),
        "cursor": ctx.query("cursor"),
    }


def _moment(day: str, time_of_day: time) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(day), time_of_day, UTC) if day else None
    except ValueError:
        raise invalid(f"A date must be written as YYYY-MM-DD, not {quoted(day)}.") from None


PAGES = (Page("/jobs", show_jobs, menu="Jobs"), Page("/jobs/{id}", show_job, {"cancel": cancel}))
OPERATOR_PAGES = (PAGES[0], Page("/jobs/{id}", show_job))
