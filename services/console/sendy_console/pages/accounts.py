"""The operator's view of accounts: making, pausing, limiting and crediting them."""

from starlette.responses import Response

from sendy.billing.v1.credits_pb2 import CreateGrantRequest, ListGrantsRequest
from sendy.intake.v1 import admin_pb2 as pb
from sendy_common.errors import SendyError, is_unavailable
from sendy_common.fields import new_id
from sendy_console.context import Context, Flash, Page


async def show_accounts(ctx: Context) -> Response:
    return ctx.render("accounts.html", accounts=await ctx.call(ctx.api.accounts.ListAccounts, ctx.paging))


async def show_account(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    wanted = ListGrantsRequest(account_id=account.id, cursor=ctx.query("cursor"))
    try:
        grants = await ctx.call(ctx.api.grants.ListGrants, wanted)
    except SendyError as error:
        if not is_unavailable(error):
            raise
        grants = None  # an account can still be paused while billing is down
    # The form brings its own reference, so that posting it twice grants once.
    return ctx.render("account.html", account=account, grants=grants, default_reference=f"console/{new_id()}")


async def create(ctx: Context) -> Flash:
    account = await ctx.call(ctx.api.accounts.CreateAccount, pb.CreateAccountRequest(name=ctx.field("name")))
    return Flash("The account is made. Now give it credits and a key.", redirect=ctx.url(f"/accounts/{account.id}"))


async def pause(ctx: Context) -> Flash:
    request = pb.UpdateAccountRequest(id=ctx.id, paused=ctx.field("paused") == "true")
    account = await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash("The account is paused." if account.paused else "The account is sending again.")


async def limit(ctx: Context) -> Flash:
    request = pb.UpdateAccountRequest(id=ctx.id, rate_limit=ctx.number("rate_limit", "The rate limit"))
    await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash("The rate limit is saved.")


async def grant(ctx: Context) -> Flash:
    amount = ctx.number("amount", "The amount")
    reference = ctx.field("reference") or ctx.field("default_reference")
    request = CreateGrantRequest(account_id=ctx.id, amount=amount, reference=reference)
    await ctx.call(ctx.api.grants.CreateGrant, request)
    return Flash(f"{amount:+,} credits are on the books, once for this reference.", redirect=ctx.current_url(cursor=""))


async def create_key(ctx: Context) -> Flash:
    request = pb.CreateAccountKeyRequest(account_id=ctx.id, name="Made by the operator", scope="full")
    key = await ctx.call(ctx.api.accounts.CreateAccountKey, request)
    return Flash("Here is a full key for the account's owner.", secret=key.secret)


PAGES = (
    Page("/accounts", show_accounts, {"create": create}, menu="Accounts"),
    Page("/accounts/{id}", show_account, {"pause": pause, "limit": limit, "grant": grant, "create_key": create_key}),
)
