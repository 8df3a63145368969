"""What the operator sets for an account: its name, rate limit and routes. Also closing it."""

from google.protobuf.struct_pb2 import ListValue, Value
from starlette.responses import Response

from sendy.intake.v1.admin_pb2 import UpdateAccountRequest
from sendy.intake.v1.providers_pb2 import ListProvidersRequest
from sendy_common.errors import invalid
from sendy_console.parts.account_lookup import is_named
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    account = await ctx.call(ctx.api.accounts.GetAccount, ctx.by_id)
    providers = await ctx.call(ctx.api.providers.ListProviders, ListProvidersRequest())
    return ctx.render("account_settings.html", account=account, providers=[each.name for each in providers.data])


async def rename(ctx: Context) -> Flash:
    request = UpdateAccountRequest(id=ctx.id, name=ctx.required("name", "The name"))
    await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash("The account is renamed.")


async def limit(ctx: Context) -> Flash:
    request = UpdateAccountRequest(id=ctx.id, rate_limit=ctx.number("rate_limit", "The rate limit"))
    await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash("The rate limit is saved.")


async def route(ctx: Context) -> Flash:
    request = UpdateAccountRequest(
        id=ctx.id, providers=_names(ctx.fields("providers")), bulk_providers=_names(ctx.fields("bulk_providers"))
    )
    await ctx.call(ctx.api.accounts.UpdateAccount, request)
    return Flash("The routes are saved. Queued mail follows them too.")


async def close(ctx: Context) -> Flash:
    if account := await ctx.find(ctx.api.accounts.GetAccount, ctx.by_id):
        if not is_named(account, ctx.field("confirmation")):
            raise invalid("That is not the account's name, so it is still open.")
        await ctx.delete(ctx.api.accounts.DeleteAccount, ctx.by_id)
    return Flash("The account is closed.", ctx.url("/accounts"))


def _names(chosen: list[str]) -> ListValue:
    return ListValue(values=[Value(string_value=name) for name in dict.fromkeys(chosen) if name])


PAGES = (Page("/accounts/{id}/settings", show, {"rename": rename, "limit": limit, "route": route, "close": close}),)
