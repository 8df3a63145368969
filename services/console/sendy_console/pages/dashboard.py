"""The operator's live view of the whole system."""

import asyncio
import heapq
from functools import partial
from itertools import chain
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.admin_pb2 import GetQueueRequest
from sendy_common.errors import SendyError
from sendy_console import charts
from sendy_console.activity import Activity, Second, wait_seconds
from sendy_console.context import Context, Page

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


def page(activity: Activity) -> Page:
    return Page("/dashboard", partial(show, activity), menu="Dashboard")


async def show(activity: Activity, ctx: Context) -> Response:
    queue = await ctx.call(ctx.api.all_jobs.GetQueue, GetQueueRequest())
    worst = heapq.nlargest(
        ACCOUNTS_SHOWN,
        activity.reputations().items(),
        key=lambda item: (item[1].bounced + item[1].complained, item[1].sent),
    )
    names = await asyncio.gather(*(_account_name(ctx, account_id) for account_id, _ in worst))
    return ctx.render(
        "dashboard.html",
        queue=queue,
        rates=_rates(activity.seconds(RATE_STEP_SECONDS)),
        waits=_waits(activity.seconds(WAIT_STEP_SECONDS)),
        errors=activity.errors().most_common(),
        accounts=list(zip(names, worst, strict=True)),
        since=Timestamp(seconds=int(activity.started)),
    )


async def _account_name(ctx: Context, account_id: str) -> str:
    try:
        return (await ctx.call(ctx.api.accounts.GetAccount, IdRequest(id=account_id))).name
    except SendyError as error:
        if error.name != "not_found":
            raise
        return ""  # closed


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
