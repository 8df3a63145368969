"""An account's balance and daily usage."""

from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from sendy.billing.v1 import credits_pb2 as pb
from sendy_console import charts
from sendy_console.context import Context, Page

DAYS = 30


async def show(ctx: Context) -> Response:
    today = datetime.now(UTC).date()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    balance = await ctx.call(ctx.api.credits.GetCredits, pb.GetCreditsRequest())
    usage = await ctx.call(ctx.api.credits.GetUsage, pb.GetUsageRequest(start=days[0].isoformat()))
    accepted = {day.date: day.accepted for day in usage.data}
    by_day = {f"{day.day} {day:%b}": accepted.get(day.isoformat(), 0) for day in days}
    return ctx.render("credits.html", balance=balance, by_day=by_day, top=charts.ceiling(max(by_day.values()), 2))


PAGES = (Page("/credits", show, menu="Credits"),)
