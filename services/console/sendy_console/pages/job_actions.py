"""Cancels, retries or resends all the jobs that a search matches, after a count."""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from starlette.responses import Response

from sendy.intake.v1.job_actions_pb2 import JobActionRequest, JobFilter
from sendy_common.errors import SendyError, invalid
from sendy_console.parts import job_search
from sendy_console.web.context import Context, Flash
from sendy_console.web.rendering import count
from sendy_console.words import explanations

# After this long a page answers, and offers to go on.
WORK_SECONDS = 8


class Kind(NamedTuple):
    verb: str
    done: str
    effect: str
    method: str
    admin_method: str


KINDS = {
    "cancel": Kind(
        "Cancel",
        "Canceled",
        "They fail as canceled, and their credits come back. One in mid-attempt may still be accepted.",
        "CancelJobs",
        "CancelAnyJobs",
    ),
    "retry": Kind(
        "Retry", "Retried", "Each gets its next attempt now, in place of later.", "RetryJobsNow", "RetryAnyJobsNow"
    ),
    "resend": Kind(
        "Resend", "Resent", "Each is sent again as a new email, and costs a credit.", "ResendJobs", "ResendAnyJobs"
    ),
}


@dataclass
class Tally:
    cursor: str  # empty once all have been seen
    count: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    refusal: SendyError | None = None  # what stopped it partway


async def count_matches(ctx: Context) -> Response:
    found = await _found(ctx)
    # Jobs that are submitted after the count are left out, by the clock that dates them.
    newest = max((job.created_at.ToDatetime(UTC) for job in found.jobs.data), default=datetime.now(UTC))
    until = newest + timedelta(microseconds=1)
    return _confirmation(ctx, await _run(ctx, found.filters, until, "", dry_run=True), until)


async def act(ctx: Context) -> Flash | Response:
    kind, filters, cursor = _kind(ctx), (await _found(ctx)).filters, ctx.field("cursor")
    try:
        until = datetime.fromisoformat(ctx.field("until"))
    except ValueError:
        raise invalid("This form is damaged. Search again.") from None
    if ctx.field("counted"):
        # Jobs may have come to match since, as by failing.
        recount = await _run(ctx, filters, until, "", dry_run=True)
        if recount.count > ctx.number("counted", "The count"):
            ctx.error = SendyError("already_exists", "Nothing was done, because more jobs match than were counted.")
            return _confirmation(ctx, recount, until)
    tally = await _run(ctx, filters, until, cursor, dry_run=False)
    told = f"{kind.done} {count(tally.count, 'job')}."
    if tally.cursor:
        ctx.flash = Flash(f"{told} {tally.refusal.message if tally.refusal else 'More may match.'}", warning=True)
        return _confirmation(ctx, tally, until, is_partway=True)
    if not tally.count:
        told = f"No job that matches is left to {kind.verb.lower()}."
    return Flash(f"{told} {explanations.left_alone(tally.skipped)}".strip(), ctx.current_url(cursor=""))


def _kind(ctx: Context) -> Kind:
    if ctx.field("kind") not in KINDS:
        raise invalid("This page has no such action. Reload it and try again.")
    return KINDS[ctx.field("kind")]


async def _found(ctx: Context) -> job_search.Found:
    found = await job_search.search(ctx, job_search.text_of(ctx), job_search.filters_of(ctx))
    if not found.filters:
        raise invalid("No job matches this search now." if ctx.query("q") else "Search or filter first.")
    return found


async def _run(ctx: Context, filters: job_search.Filters, until: datetime, cursor: str, *, dry_run: bool) -> Tally:
    kind, tally, ends_at = _kind(ctx), Tally(cursor), time.monotonic() + WORK_SECONDS
    if ctx.site.for_operator:
        method = getattr(ctx.api.all_job_actions, kind.admin_method)
    else:
        method = getattr(ctx.api.job_actions, kind.method)
    bounded: job_search.Filters = filters | {"created_before": min(until, filters.get("created_before", until))}
    wanted = JobFilter(**bounded)
    while True:
        try:
            step = await ctx.call(method, JobActionRequest(filter=wanted, dry_run=dry_run, cursor=tally.cursor))
        except SendyError as error:
            if dry_run or not tally.count:
                raise
            tally.refusal = error
            return tally
        tally.count, tally.cursor = tally.count + step.count, step.next_cursor
        tally.skipped.update(dict(step.skipped_for))
        if not tally.cursor or time.monotonic() > ends_at:
            return tally


def _confirmation(ctx: Context, tally: Tally, until: datetime, *, is_partway: bool = False) -> Response:
    labels = {"q": "Search", **job_search.LABELS}
    return ctx.render(
        "job_action.html",
        kind=_kind(ctx),
        tally=tally,
        until=until.isoformat(),
        is_partway=is_partway,
        filters=[(label, ctx.query(name)) for name, label in labels.items() if ctx.query(name)],
    )
