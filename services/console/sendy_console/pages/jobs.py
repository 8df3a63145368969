"""Finding jobs, for an account or across all of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import jobs_pb2 as pb
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import MAX_PAGE_SIZE, is_id, one_line, quoted
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc import api
from sendy_console.pages import job
from sendy_console.parts import lookups, searching
from sendy_console.web.context import Context, Page

STATUSES = api.allowed_values(pb.Job.DESCRIPTOR.fields_by_name["status"])
DELIVERY_STATUSES = api.allowed_values(pb.Job.DESCRIPTOR.fields_by_name["delivery_status"])[1:]
FILTERS = ("state", "stream", "from", "to", "account", "key")


async def show(ctx: Context) -> Response:
    filtered, hidden_by_filters = any(map(ctx.query, FILTERS)), False
    try:
        text = one_line("search", ctx.query("q"), 1000)
        jobs = await _search(ctx, text, _filters(ctx))
        if text and filtered and not (jobs.data or jobs.next_cursor or ctx.query("cursor")):
            hidden_by_filters = bool((await _search(ctx, text, {"limit": 1})).data)
    except SendyError as error:
        if error.name != "invalid_request":
            raise
        ctx.error, jobs = error, pb.JobList()
    for_operator = ctx.site.for_operator
    return ctx.render(
        "jobs.html",
        jobs=jobs,
        filtered=filtered,
        hidden_by_filters=hidden_by_filters,
        statuses=STATUSES,
        delivery_statuses=DELIVERY_STATUSES,
        streams=[] if for_operator else await lookups.stream_names(ctx),
        accounts=await lookups.account_names(ctx, (each.account_id for each in jobs.data)) if for_operator else {},
    )


async def _search(ctx: Context, text: str, filters: dict[str, Any]) -> pb.JobList:
    """There is one search box. Its text is tried as each thing that it could be, until one finds jobs."""
    list_jobs = ctx.api.all_jobs.SearchJobs if ctx.site.for_operator else ctx.api.jobs.ListJobs
    get_job = ctx.api.all_jobs.GetAnyJob if ctx.site.for_operator else ctx.api.jobs.GetJob
    if is_id(job_id := searching.bare(text)) and (named := await ctx.find(get_job, IdRequest(id=job_id))):
        # Listed with the rest of its email, so that the filters apply to it.
        wanted = pb.ListJobsRequest(**filters, email_id=named.email_id)
        wanted.limit = MAX_PAGE_SIZE
        return pb.JobList(data=[each for each in (await ctx.call(list_jobs, wanted)).data if each.id == named.id])
    unfinished = []
    for reading in _readings(text):
        jobs = await ctx.call(list_jobs, pb.ListJobsRequest(**filters, **reading))
        if jobs.data:
            return jobs
        unfinished.append(jobs.next_cursor)
    return pb.JobList(next_cursor=max(unfinished, default=""))


def _readings(text: str) -> Iterator[dict[str, Any]]:
    if not text:
        yield {}
        return
    bare = searching.bare(text)
    if is_id(bare):
        yield {"email_id": bare}
    with suppress(SendyError):
        yield {"recipient": parse_address("search", bare).key}
    # A key or a tag may hold any punctuation, so the text is first taken as it is.
    for each in filter(None, dict.fromkeys((text, bare))):
        if "@" in each:
            yield {"message_id": each}
        if len(each) <= 256:
            yield {"idempotency_key": each}
        if len(each) <= 513 and (":" in each or "=" in each):
            yield {"tag": re.sub(r"\s*[:=]\s*", ":", each, count=1)}


def _filters(ctx: Context) -> dict[str, Any]:
    state = ctx.query("state")
    return {
        "delivery_status" if state in DELIVERY_STATUSES else "status": state,
        "stream": ctx.query("stream"),
        "created_after": _moment(ctx.query("from"), time.min),
        "created_before": _moment(ctx.query("to"), time.max),
        "account_id": ctx.query("account"),
        "api_key_id": ctx.query("key"),
        "cursor": ctx.query("cursor"),
    }


def _moment(day: str, time_of_day: time) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(day), time_of_day, UTC) if day else None
    except ValueError:
        raise invalid(f"A date must be written as YYYY-MM-DD, not {quoted(day)}.") from None


PAGES = (Page("/jobs", show, menu="Jobs"), Page("/jobs/{id}", job.show, {"cancel": job.cancel}))
OPERATOR_PAGES = (PAGES[0], Page("/jobs/{id}", job.show))
