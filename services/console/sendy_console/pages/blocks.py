"""The operator's blocks on addresses."""

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common.errors import SendyError
from sendy_console.parts.account_lookup import find_account
from sendy_console.parts.lookups import account_names
from sendy_console.parts.searching import bare
from sendy_console.parts.typed_addresses import added_and_known, addresses_in
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    wanted = pb.ListBlocksRequest(address=bare(ctx.query("q")), cursor=ctx.query("cursor"))
    try:
        blocks = await ctx.call(ctx.api.blocks.ListBlocks, wanted)
    except SendyError as error:
        if error.name != "invalid_request":
            raise
        ctx.error, blocks = error, pb.BlockList()
    names = await account_names(ctx, (block.account_id for block in blocks.data if block.account_id))
    return ctx.render("blocks.html", blocks=blocks, names=names)


async def add(ctx: Context) -> Flash:
    addresses, blocks = addresses_in(ctx.required("address", "The address")), []
    account = await find_account(ctx, ctx.field("account")) if ctx.field("account") else None
    for address in addresses:
        request = pb.CreateBlockRequest(
            address=address, account_id=account.id if account else "", all_accounts=not account
        )
        blocks.append(await ctx.call(ctx.api.blocks.CreateBlock, request))
    new = [block.address for block in blocks if ctx.is_new(block.created_at)]
    old = [block.address for block in blocks if block.address not in new]
    told = added_and_known(new, old, f"blocked for {account.name if account else 'all accounts'}")
    return Flash(told, ctx.url("/blocks"), warning=not new)


async def lift(ctx: Context) -> Flash:
    await ctx.delete(ctx.api.blocks.DeleteBlock, IdRequest(id=ctx.field("id")))
    return Flash("The block is lifted. Jobs that failed before are not sent again.")


PAGES = (Page("/blocks", show, {"add": add, "lift": lift}, menu="Blocks"),)
