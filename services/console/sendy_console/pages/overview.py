"""An account's daily figures and, until its first email, the steps that lead there."""

from starlette.responses import Response

from sendy.billing.v1.credits_pb2 import GetCreditsRequest
from sendy.common.v1.types_pb2 import PageRequest
from sendy_console.parts import trial
from sendy_console.parts.figures import is_new_account, read_figures
from sendy_console.parts.lookups import if_available
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    figures = await read_figures(ctx)
    balance = await if_available(ctx.call(ctx.api.credits.GetCredits, GetCreditsRequest()))
    if not await is_new_account(ctx, figures):
        return ctx.render("overview.html", figures=figures, balance=balance)
    keys = await ctx.call(ctx.api.keys.ListApiKeys, PageRequest())
    return ctx.render(
        "first_steps.html",
        sender=await trial.suggest_sender(ctx),
        balance=balance,
        has_key=any(key.id != ctx.user.key_id and key.scope != "read" for key in keys.data),
        failed=figures.total["failed"],
    )


async def send_test(ctx: Context) -> Flash:
    return Flash(trial.QUEUED, ctx.url(f"/jobs/{await trial.send(ctx, ctx.key)}"))


PAGES = (Page("/overview", show, {"send_test": send_test}, menu="Overview"),)
