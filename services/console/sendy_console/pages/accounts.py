"""The operator's list of accounts, and the overview of one."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from sendy.billing.v1.credits_pb2 import ListGrantsRequest
from sendy.intake.v1 import admin_pb2 as pb
from sendy.intake.v1.stats_pb2 import BounceRate, ListBounceRatesRequest
from sendy_common.errors import SendyError
from sendy_console.backend import call_with_key
from sendy_console.pages import account_domains, api_keys, credits
from sendy_console.parts import trial
from sendy_console.parts.figures import is_new_account, read_figures
from sendy_console.parts.lookups import if_available
from sendy_console.parts.searching import bare
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.rendering import count

TEST_KEY_LIFE = timedelta(minutes=5)


async def show_accounts(ctx: Context) -> Response:
    wanted = pb.SearchAccountsRequest(
        search=ctx.query("q"),
        paused={"active": False, "paused": True}.get(ctx.query("state")),
        include_closed=ctx.query("state") == "all",
        cursor=ctx.query("cursor"),
    )
    accounts = await ctx.call(ctx.api.accounts.SearchAccounts, wanted)
    if not accounts.data and (pasted := bare(wanted.search).rpartition("@")[2]) not in ("", wanted.search):
        wanted.search = pasted  # an address finds the account that holds its domain
        accounts = await ctx.call(ctx.api.accounts.SearchAccounts, wanted)
    return ctx.render("accounts.html", accounts=accounts)


async def show_account(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    figures = await read_figures(ctx)
    rates = await ctx.call(ctx.api.all_stats.ListBounceRates, ListBounceRatesRequest(account_id=account.id))
    keys = await ctx.call(ctx.api.accounts.ListAccountKeys, pb.AccountPageRequest(account_id=account.id, limit=1))
    # An account can still be paused while billing is down.
    balance = await if_available(ctx.call(ctx.api.grants.ListGrants, ListGrantsRequest(account_id=account.id, limit=1)))
    return ctx.render(
        "account.html",
        account=account,
        figures=figures,
        is_new=await is_new_account(ctx, figures),
        recent=rates.data[0] if rates.data else BounceRate(),
        queue=await ctx.call(ctx.api.all_jobs.GetQueue, pb.GetQueueRequest(account_id=account.id)),
        balance=balance,
        has_key=bool(keys.data),
        sender=await trial.suggest_sender(ctx),
    )


async def create(ctx: Context) -> Flash:
    request = pb.CreateAccountRequest(name=ctx.required("name", "The name"))
    account = await ctx.call(ctx.api.accounts.CreateAccount, request)
    return Flash("The account is made.", ctx.url(f"/accounts/{account.id}"))


async def pause(ctx: Context) -> Flash:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    if account.pause_reason != ctx.field("reason"):
        ctx.require_seen(account.paused_at, change="the account has been paused since, for the reason below")
    request = pb.UpdateAccountRequest(id=ctx.id, paused=True, pause_reason=ctx.field("reason") or None)
    await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash("The account is paused.")


async def resume(ctx: Context) -> Flash:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    if account.paused:
        ctx.require_seen(account.paused_at, account.pause_reason, change="the pause below is a newer one")
        await ctx.call(ctx.api.accounts.UpdateAccount, pb.UpdateAccountRequest(id=ctx.id, paused=False))
    return Flash("The account is sending again.")


async def purge(ctx: Context) -> Flash:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    # While it sends, its queue changes all the time. But once resumed, it holds other mail than a pause held back.
    ctx.require_seen(
        account.paused_at, change=f"the account has been {'paused' if account.paused else 'resumed'} since"
    )
    canceled = (await ctx.call(ctx.api.accounts.PurgeAccount, ctx.by_id)).canceled
    return Flash(f"Canceled {count(canceled, 'queued job')}." if canceled else "No job is left in the queue.")


async def send_test(ctx: Context) -> Flash:
    """The admin key cannot send, so this makes a key for the one email.

    Without the form's request id, so that each of two clicks revokes only a key of its own.
    """
    wanted = pb.CreateAccountKeyRequest(account_id=ctx.id, name="The operator's test email", scope="send")
    wanted.expires_at.FromDatetime(datetime.now(UTC) + TEST_KEY_LIFE)
    key = await call_with_key(ctx.key, ctx.api.accounts.CreateAccountKey, wanted)
    try:
        job_id = await trial.send(ctx, key.secret)
    finally:
        with suppress(SendyError):  # it expires by itself
            await ctx.call(ctx.api.accounts.DeleteAccountKey, pb.AccountItemRequest(account_id=ctx.id, id=key.id))
    return Flash(trial.QUEUED, ctx.url(f"/jobs/{job_id}"))


ACTIONS = {
    "pause": pause,
    "resume": resume,
    "purge": purge,
    # The steps to a first email.
    "trust_domain": account_domains.trust,
    "grant": credits.grant,
    "create_key": api_keys.create,
    "send_test": send_test,
}
PAGES = (
    Page("/accounts", show_accounts, {"create": create}, menu="Accounts"),
    Page("/accounts/{id}", show_account, ACTIONS),
)
