"""An account's API keys."""

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import api_keys_pb2 as pb
from sendy_console.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    return ctx.render("api_keys.html", keys=await ctx.call(ctx.api.keys.ListApiKeys, ctx.paging))


async def create(ctx: Context) -> Flash:
    request = pb.CreateApiKeyRequest(name=ctx.field("name"), scope=ctx.field("scope"))
    key = await ctx.call(ctx.api.keys.CreateApiKey, request)
    return Flash("Here is the new key.", redirect=ctx.url("/api-keys"), secret=key.secret)


async def revoke(ctx: Context) -> Flash:
    await ctx.call(ctx.api.keys.DeleteApiKey, IdRequest(id=ctx.field("id")))
    return Flash("The key is revoked. It stops working within 5 seconds.")


PAGES = (Page("/api-keys", show, {"create": create, "revoke": revoke}, menu="API keys"),)
