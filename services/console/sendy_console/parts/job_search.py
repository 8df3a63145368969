"""Turns the search box and the filters of the page Jobs into the API's filters."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import jobs_pb2 as pb
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import MAX_PAGE_SIZE, is_id, one_line, quoted
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc import api
from sendy_console.parts import searching
from sendy_console.web.context import Context

STATUSES = api.allowed_values(pb.Job.DESCRIPTOR.fields_by_name["status"])
DELIVERY_STATUSES = api.allowed_values(pb.Job.DESCRIPTOR.fields_by_name["delivery_status"])[1:]

# By their names in the page's address. These are under "More filters".
MORE_LABELS = {
    "subject": "Subject contains",
    "error_code": "Error code",
    "sender": "Sender, or its domain",
    "recipient_domain": "Recipient's domain",
    "template": "Template",
    "template_version": "Template version",
    "provider": "Provider",
    "request_id": "Request id",
    "ended_from": "Ended on or after",
    "ended_to": "Ended on or before",
}
LABELS = {
    "state": "Status",
    "stream": "Stream",
    "from": "Submitted on or after",
    "to": "Submitted on or before",
    "account": "Account",
    "key": "Sent with key",
    **MORE_LABELS,
}
_PASSED_ON = ("stream", "subject", "error_code", "recipient_domain", "template", "provider", "request_id")
_INSTANT = timedelta(microseconds=1)

Filters = dict[str, Any]


class Found(NamedTuple):
    jobs: pb.JobList
    filters: Filters  # those that found them


def text_of(ctx: Context) -> str:
    return one_line("search", ctx.query("q"), 1000)


def filters_of(ctx: Context) -> Filters:
    state, version = ctx.query("state"), ctx.query("template_version")
    if version and not (version.isascii() and version.isdecimal() and len(version) < 10 and int(version)):
        raise invalid(f"The template version must be a number from 1, not {quoted(version)}.")
    filters = {
        **{name: ctx.query(name) for name in _PASSED_ON},
        "delivery_status" if state in DELIVERY_STATUSES else "status": state,
        "from": ctx.query("sender"),
        "template_version": int(version or 0),
        "created_after": _moment(ctx.query("from"), time.min),
        "created_before": _moment(ctx.query("to"), time.max),
        "ended_after": _moment(ctx.query("ended_from"), time.min),
        "ended_before": _moment(ctx.query("ended_to"), time.max),
        "account_id": ctx.query("account"),
        "api_key_id": ctx.query("key"),
    }
    return {name: value for name, value in filters.items() if value}


async def search(ctx: Context, text: str, filters: Filters, cursor: str = "", limit: int = 0) -> Found:
    """There is one search box. Its text is tried as each thing that it could be, until one finds jobs."""
    list_jobs = ctx.api.all_jobs.SearchJobs if ctx.site.for_operator else ctx.api.jobs.ListJobs
    get_job = ctx.api.all_jobs.GetAnyJob if ctx.site.for_operator else ctx.api.jobs.GetJob
    if is_id(job_id := searching.bare(text)) and (named := await ctx.find(get_job, IdRequest(id=job_id))):
        # Listed with the rest of its email, so that the filters apply to it.
        wanted = pb.ListJobsRequest(**filters, email_id=named.email_id, limit=MAX_PAGE_SIZE)
        jobs = pb.JobList(data=[each for each in (await ctx.call(list_jobs, wanted)).data if each.id == named.id])
        return Found(jobs, filters | {"email_id": named.email_id, "recipient": named.recipient})
    unfinished = []
    for reading in _readings(text):
        jobs = await ctx.call(list_jobs, pb.ListJobsRequest(**filters, **reading, cursor=cursor, limit=limit))
        if jobs.data or not text:
            return Found(jobs, filters | reading)
        unfinished.append(jobs.next_cursor)
    return Found(pb.JobList(next_cursor=max(unfinished, default="")), {})


def _readings(text: str) -> Iterator[Filters]:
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


def _moment(day: str, time_of_day: time) -> datetime | None:
    """Just outside the day, since the API leaves out the moment that it is given."""
    try:
        edge = datetime.combine(date.fromisoformat(day), time_of_day, UTC) if day else None
        return edge and edge + (_INSTANT if time_of_day == time.max else -_INSTANT)
    except (ValueError, OverflowError):
        raise invalid(f"A date must be written as YYYY-MM-DD, not {quoted(day)}.") from None
