"""Finding jobs, for an account or across all of them."""

from starlette.responses import Response

from sendy.intake.v1.jobs_pb2 import JobList
from sendy_common.errors import SendyError
from sendy_console.pages import job, job_actions
from sendy_console.parts import job_search, lookups
from sendy_console.web.context import Context, Page


async def show(ctx: Context) -> Response:
    filtered, hidden_by_filters = any(map(ctx.query, job_search.LABELS)), False
    try:
        text = job_search.text_of(ctx)
        jobs = (await job_search.search(ctx, text, job_search.filters_of(ctx), ctx.query("cursor"))).jobs
        if text and filtered and not (jobs.data or jobs.next_cursor or ctx.query("cursor")):
            hidden_by_filters = bool((await job_search.search(ctx, text, {}, limit=1)).jobs.data)
    except SendyError as error:
        if error.name != "invalid_request":
            raise
        ctx.error, jobs = error, JobList()
    for_operator = ctx.site.for_operator
    return ctx.render(
        "jobs.html",
        jobs=jobs,
        filtered=filtered,
        hidden_by_filters=hidden_by_filters,
        statuses=job_search.STATUSES,
        delivery_statuses=job_search.DELIVERY_STATUSES,
        more_filters=job_search.MORE_LABELS,
        job_actions=job_actions.KINDS,
        streams=[] if for_operator else await lookups.stream_names(ctx),
        accounts=await lookups.account_names(ctx, (each.account_id for each in jobs.data)) if for_operator else {},
    )


_LIST = Page("/jobs", show, {"count": job_actions.count_matches, "act": job_actions.act}, menu="Jobs")
PAGES = (
    _LIST,
    Page("/jobs/{id}", job.show, {"cancel": job.cancel, "cancel_one": job.cancel_one, "resend": job.resend}),
)
OPERATOR_PAGES = (_LIST, Page("/jobs/{id}", job.show, {"resend": job.resend}))
