"""What each account used in a month, for billing."""

import calendar
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, date, datetime

from starlette.responses import Response

from sendy.billing.v1.credits_pb2 import AccountUsage, ListUsageRequest
from sendy.intake.v1.admin_pb2 import SearchAccountsRequest
from sendy_common.errors import invalid
from sendy_common.fields import MAX_PAGE_SIZE, quoted
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Page
from sendy_console.web.downloads import Rows, csv_download

ACCOUNTS_SHOWN = 100


async def show(ctx: Context) -> Response:
    month = _month(ctx)
    totals = await _totals(ctx, month)
    return ctx.render(
        "usage.html", month=month, totals=totals, largest=totals.most_common(ACCOUNTS_SHOWN), names=await _names(ctx)
    )


async def export(ctx: Context) -> Response:
    month, names = _month(ctx), await _names(ctx)

    async def by_day() -> AsyncIterator[Rows]:
        async for page in _usage(ctx, month):
            yield [(day.date, day.account_id, names.get(day.account_id, ""), day.accepted) for day in page]

    async def by_account() -> AsyncIterator[Rows]:
        totals = (await _totals(ctx, month)).most_common()
        yield [(f"{month:%Y-%m}", account_id, names.get(account_id, ""), used) for account_id, used in totals]

    columns = ("account_id", "account_name", "accepted")
    if ctx.query("by") == "day":
        return await csv_download(f"usage-{month:%Y-%m}-by-day.csv", ("date", *columns), by_day())
    return await csv_download(f"usage-{month:%Y-%m}.csv", ("month", *columns), by_account())


def _month(ctx: Context) -> date:
    """Its first day."""
    if not (text := ctx.query("month")):
        return datetime.now(UTC).date().replace(day=1)
    try:
        return date.fromisoformat(f"{text}-01")
    except ValueError:
        raise invalid(f"The month must be written as YYYY-MM, not {quoted(text)}.") from None


async def _usage(ctx: Context, month: date) -> AsyncIterator[Sequence[AccountUsage]]:
    last_day = month.replace(day=calendar.monthrange(month.year, month.month)[1])
    wanted = ListUsageRequest(start=month.isoformat(), end=last_day.isoformat())
    async for page in all_pages(ctx, ctx.api.grants.ListUsage, wanted):
        yield page.data


async def _totals(ctx: Context, month: date) -> Counter[str]:
    totals: Counter[str] = Counter()
    async for page in _usage(ctx, month):
        for day in page:
            totals[day.account_id] += day.accepted
    return totals


async def _names(ctx: Context) -> dict[str, str]:
    """Closed accounts too, since their last month is still billed."""
    wanted = SearchAccountsRequest(include_closed=True, limit=MAX_PAGE_SIZE)
    pages = all_pages(ctx, ctx.api.accounts.SearchAccounts, wanted)
    return {account.id: account.name async for page in pages for account in page.data}


PAGES = (Page("/usage", show, menu="Usage"), Page("/usage/export", export, download_from="/usage"))
