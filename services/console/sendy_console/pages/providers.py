"""The providers, as the dispatchers see them."""

from starlette.responses import Response

from sendy.intake.v1.providers_pb2 import ListProvidersRequest
from sendy_console.web.context import Context, Page


async def show(ctx: Context) -> Response:
    providers = await ctx.call(ctx.api.providers.ListProviders, ListProvidersRequest())
    return ctx.render("providers.html", providers=providers.data)


PAGES = (Page("/providers", show, menu="Providers"),)
