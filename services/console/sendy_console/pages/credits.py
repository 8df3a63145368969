"""An account's balance, daily usage and low-credit level, and the operator's grants."""

from starlette.responses import Response

from sendy.billing.v1 import credits_pb2 as pb
from sendy_console.parts import charts
from sendy_console.parts.figures import last_days
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.rendering import count

DAYS = 30


async def show(ctx: Context) -> Response:
    days = last_days(DAYS)
    balance = await ctx.call(ctx.api.credits.GetCredits, pb.GetCreditsRequest())
    usage = await ctx.call(ctx.api.credits.GetUsage, pb.GetUsageRequest(start=days[0].isoformat()))
    used = {day.date: day.accepted for day in usage.data}
    by_day = {day: {"used": used.get(day.isoformat(), 0)} for day in days}
    chart = charts.stacked_bars(list(by_day.values()), ["used"])
    return ctx.render("credits.html", balance=balance, by_day=by_day, chart=chart)


async def show_to_operator(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    wanted = pb.ListGrantsRequest(account_id=account.id, cursor=ctx.query("cursor"))
    return ctx.render("account_credits.html", account=account, grants=await ctx.call(ctx.api.grants.ListGrants, wanted))


async def set_low_level(ctx: Context) -> Flash:
    level = ctx.number("low_at", "The low-credit level") if ctx.field("low_at") else 0
    if ctx.site.for_operator:
        saved = (await ctx.call(ctx.api.grants.ListGrants, pb.ListGrantsRequest(account_id=ctx.id, limit=1))).low_at
    else:
        saved = (await ctx.call(ctx.api.credits.GetCredits, pb.GetCreditsRequest())).low_at
    if saved != level:
        ctx.require_seen(saved, change=f"the level has been set to {saved:,}")
    if ctx.site.for_operator:
        request = pb.UpdateAccountCreditsRequest(account_id=ctx.id, low_at=level)
        await ctx.call(ctx.api.grants.UpdateAccountCredits, request)
    else:
        await ctx.call(ctx.api.credits.UpdateCredits, pb.UpdateCreditsRequest(low_at=level))
    return Flash(f"Credits count as low under {level:,}." if level else "The low-credit warning is off.")


async def grant(ctx: Context) -> Flash:
    amount = ctx.number("amount", "The amount")
    if ctx.field("take_back"):
        amount = -abs(amount)
    # The form's own id, so that posting it twice grants once.
    reference = ctx.field("reference") or f"console/{ctx.form.request_id}"
    request = pb.CreateGrantRequest(account_id=ctx.id, amount=amount, reference=reference)
    made = await ctx.call(ctx.api.grants.CreateGrant, request)
    newest = ctx.current_url(cursor="")
    if made.replayed and not ctx.is_new(made.created_at):
        return Flash("Nothing changed, because that reference was used before. Each counts once.", newest, warning=True)
    return Flash(f"{'Granted' if amount > 0 else 'Took back'} {count(abs(amount), 'credit')}.", newest)


PAGES = (Page("/credits", show, {"set_low_level": set_low_level}, menu="Credits"),)
OPERATOR_PAGES = (Page("/accounts/{id}/credits", show_to_operator, {"grant": grant, "set_low_level": set_low_level}),)
