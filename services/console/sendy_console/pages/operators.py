"""The people and the named keys that may act as the operator."""

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1 import people_pb2 as pb
from sendy_common.errors import invalid
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_console.parts.paging import all_pages
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    people = all_pages(ctx, ctx.api.operators.ListOperators, PageRequest(limit=MAX_PAGE_SIZE))
    keys = all_pages(ctx, ctx.api.operators.ListAdminKeys, PageRequest(limit=MAX_PAGE_SIZE))
    return ctx.render(
        "operators.html",
        operators=[each async for page in people for each in page.data],
        keys=[each async for page in keys for each in page.data],
    )


async def add(ctx: Context) -> Flash:
    request = pb.CreateOperatorRequest(email=ctx.required("email", "The email address"))
    operator = await ctx.call(ctx.api.operators.CreateOperator, request)
    if not ctx.is_new(operator.created_at):
        return Flash(f"{operator.email} was an operator already.", warning=True)
    return Flash(f"{operator.email} is an operator. Sendy sends no invitation, so tell them.")


async def remove(ctx: Context) -> Flash:
    await ctx.delete(ctx.api.operators.DeleteOperator, _not_in_use(ctx))
    return Flash("The operator is removed, and signed out. Any keys that they made still work.")


async def create_key(ctx: Context) -> Flash:
    request = pb.CreateAdminKeyRequest(name=ctx.required("name", "The name"))
    return Flash("Here is the new key.", secret=(await ctx.call(ctx.api.operators.CreateAdminKey, request)).secret)


async def revoke_key(ctx: Context) -> Flash:
    await ctx.delete(ctx.api.operators.DeleteAdminKey, _not_in_use(ctx))
    return Flash("The key is revoked. It stops working within 5 seconds.")


def _not_in_use(ctx: Context) -> IdRequest:
    if ctx.user.key_id and ctx.field("id") == ctx.user.key_id:
        raise invalid("You are signed in with that. Sign in another way to remove it.")
    return IdRequest(id=ctx.field("id"))


ACTIONS = {"add": add, "remove": remove, "create_key": create_key, "revoke_key": revoke_key}
PAGES = (Page("/operators", show, ACTIONS, menu="Operators"),)
