"""What the operator sets for an account: its name, rate limit and routes. Also closing it."""

from google.protobuf.struct_pb2 import ListValue, Value
from starlette.responses import Response

from sendy.intake.v1.admin_pb2 import CloseAccountRequest, UpdateAccountRequest
from sendy.intake.v1.domains_pb2 import DomainShare, ListAccountDomainSharesRequest
from sendy.intake.v1.providers_pb2 import ListProvidersRequest
from sendy_common.errors import invalid
from sendy_console.parts.account_lookup import is_named
from sendy_console.parts.lookups import account_names
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    providers = await ctx.call(ctx.api.providers.ListProviders, ListProvidersRequest())
    shares = await _shares_given(ctx, account.id)
    sharers = await account_names(ctx, (share.account_id for share in shares))
    return ctx.render(
        "account_settings.html",
        account=account,
        shares=shares,
        sharers=sharers,
        shares_seen=_facts(shares),
        providers=[each.name for each in providers.data],
    )


async def rename(ctx: Context) -> Flash:
    name, account = ctx.required("name", "The name"), await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    if account.name != name:
        ctx.require_seen(account.name, change=f"the account has been renamed to {account.name}")
    await ctx.call(ctx.api.accounts.UpdateAccount, UpdateAccountRequest(id=ctx.id, name=name))
    return Flash("The account is renamed.")


async def limit(ctx: Context) -> Flash:
    rate, account = ctx.number("rate_limit", "The rate limit"), await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    if account.rate_limit != rate:
        ctx.require_seen(account.rate_limit, change=f"the rate limit has been set to {account.rate_limit:,}")
    await ctx.call(ctx.api.accounts.UpdateAccount, UpdateAccountRequest(id=ctx.id, rate_limit=rate))
    return Flash("The rate limit is saved.")


async def route(ctx: Context) -> Flash:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    known = await ctx.call(ctx.api.providers.ListProviders, ListProvidersRequest())
    defaults = [each.name for each in known.data if each.default]
    names = route_of(ctx.fields("providers"), defaults)
    bulk_names = route_of(ctx.fields("bulk_providers"), names or defaults)
    saved = list(account.providers), list(account.bulk_providers)
    if saved != (names, bulk_names):
        ctx.require_seen(*saved, change=f"the routes have been changed, and {_described(*saved)}")
    request = UpdateAccountRequest(id=ctx.id, providers=_as_list(names), bulk_providers=_as_list(bulk_names))
    await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash(f"The routes are saved: {_described(names, bulk_names)}. Queued mail follows them too.")


async def retain(ctx: Context) -> Flash:
    days = ctx.number("retention_days", "The number of days")
    saved = (await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)).retention_days
    if saved != days:
        ctx.require_seen(saved, change=f"the retention has been set to {saved:,} days")
    await ctx.call(ctx.api.accounts.UpdateAccount, UpdateAccountRequest(id=ctx.id, retention_days=days))
    return Flash(f"Jobs are erased {days:,} days after they end." if days else "Jobs are kept from now on.")


async def close(ctx: Context) -> Flash:
    erase = bool(ctx.field("erase"))
    if account := await ctx.find(ctx.api.accounts.GetAccount, ctx.by_id):
        if not is_named(account, ctx.field("confirmation")):
            raise invalid("That is not the account's name, so it is still open.")
        shares = await _shares_given(ctx, account.id)
        ctx.require_seen(*_facts(shares), change="other accounts share its domains now")
    await ctx.delete(ctx.api.accounts.CloseAccount, CloseAccountRequest(id=ctx.id, erase=erase))
    return Flash("The account is closed." + (" Its data is being erased." if erase else ""), ctx.url("/accounts"))


async def _shares_given(ctx: Context, account_id: str) -> list[DomainShare]:
    pages = all_pages(
        ctx, ctx.api.shares.ListAccountDomainShares, ListAccountDomainSharesRequest(account_id=account_id)
    )
    return [share async for page in pages for share in page.data if share.owner_account_id == account_id]


def _facts(shares: list[DomainShare]) -> list[str]:
    return [f"{share.name} {share.account_id}" for share in shares]


def route_of(chosen: list[str], otherwise: list[str]) -> list[str]:
    """A blank first choice stands for `otherwise`. A route is a list of names, so they are spelt out if more follow."""
    names = [name for name in chosen if name]
    return list(dict.fromkeys(otherwise + names if names and not chosen[0] else names))


def _described(names: list[str], bulk_names: list[str]) -> str:
    bulk = f", and bulk mail through {', then '.join(bulk_names)}" if bulk_names else ""
    return f"mail goes through {', then '.join(names) or 'the default providers'}{bulk}"


def _as_list(names: list[str]) -> ListValue:
    return ListValue(values=[Value(string_value=name) for name in names])


PAGES = (
    Page(
        "/accounts/{id}/settings",
        show,
        {"rename": rename, "limit": limit, "route": route, "retain": retain, "close": close},
    ),
)
