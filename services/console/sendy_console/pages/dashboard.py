"""The operator's live view of the whole system."""

from functools import partial
from itertools import chain
from typing import NamedTuple

from starlette.responses import Response

from sendy.intake.v1.admin_pb2 import GetQueueRequest
from sendy.intake.v1.providers_pb2 import ListProvidersRequest
from sendy_console.live.activity import Second, wait_seconds
from sendy_console.live.feed import Feed
from sendy_console.parts import charts, lookups
from sendy_console.web.context import Context, Page

ACCOUNTS_SHOWN = 10
RATE_STEP_SECONDS = 2
WAIT_STEP_SECONDS = 5


class Line(NamedTuple):
    name: str
    path: str
    overall: float | None  # the figure for the whole chart


class Chart(NamedTuple):
    top: float
    lines: list[Line]


def page(feed: Feed) -> Page:
    return Page("/dashboard", partial(show, feed), menu="Dashboard")


async def show(feed: Feed, ctx: Context) -> Response:
    activity = await feed.watch()
    queue = await ctx.call(ctx.api.all_jobs.GetQueue, GetQueueRequest())
    providers = await ctx.call(ctx.api.providers.ListProviders, ListProvidersRequest())
    worst = activity.riskiest(ACCOUNTS_SHOWN)
    return ctx.render(
        "dashboard.html",
        queue=queue,
        rates=_rates(activity.seconds(RATE_STEP_SECONDS)),
        waits=_waits(activity.seconds(WAIT_STEP_SECONDS)),
        errors=activity.errors().most_common(),
        providers=providers.data,
        since=activity.complete_since(),
        accounts=worst,
        names=await lookups.account_names(ctx, (account_id for account_id, _ in worst)),
    )


def _rates(groups: list[list[Second]]) -> Chart:
    counts = {
        name: [sum(getattr(second, name) for second in group) for group in groups]
        for name in ("queued", "accepted", "failed")
    }
    top = charts.ceiling(max(chain(*counts.values())) / RATE_STEP_SECONDS, 2)
    lines = [Line(name, charts.line(each, top * RATE_STEP_SECONDS), sum(each)) for name, each in counts.items()]
    return Chart(top, lines)


def _waits(groups: list[list[Second]]) -> Chart:
    shares = {"p99": 0.99, "median": 0.5}
    waits = {name: [wait_seconds(group, share) for group in groups] for name, share in shares.items()}
    top = charts.ceiling(max(wait or 0 for wait in waits["p99"]), 0.1)
    lines = [Line(name, charts.line(waits[name], top), wait_seconds(chain(*groups), shares[name])) for name in shares]
    return Chart(top, lines)
