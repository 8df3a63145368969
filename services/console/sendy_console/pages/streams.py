"""An account's streams."""

from starlette.responses import Response

from sendy.intake.v1 import streams_pb2 as pb
from sendy_common.errors import SendyError
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    return ctx.render("streams.html", streams=await ctx.call(ctx.api.streams.ListStreams, ctx.paging))


async def create(ctx: Context) -> Flash:
    name = ctx.required("name", "The name")
    request = pb.CreateStreamRequest(name=name, kind=ctx.field("kind"), viewable=bool(ctx.field("viewable")))
    try:
        stream = await ctx.call(ctx.api.streams.CreateStream, request)
    except SendyError as error:
        if error.name != "already_exists":
            raise
        stream = await ctx.call(ctx.api.streams.GetStream, pb.StreamRequest(name=name))
        if not ctx.is_new(stream.created_at):
            raise
    return Flash(f"The stream {stream.name} is ready.", ctx.url("/streams"))


async def set_kind(ctx: Context) -> Flash:
    request = pb.UpdateStreamRequest(name=ctx.field("stream"), kind=ctx.field("new_kind"))
    stream = await ctx.call(ctx.api.streams.UpdateStream, request)
    return Flash(f"The stream {stream.name} is {stream.kind} now.")


async def set_viewable(ctx: Context) -> Flash:
    request = pb.UpdateStreamRequest(name=ctx.field("stream"), viewable=ctx.field("shown") == "true")
    stream = await ctx.call(ctx.api.streams.UpdateStream, request)
    return Flash(f"The content of emails in {stream.name} is {'viewable' if stream.viewable else 'hidden'} now.")


async def delete(ctx: Context) -> Flash:
    await ctx.delete(ctx.api.streams.DeleteStream, pb.StreamRequest(name=ctx.field("stream")))
    return Flash("The stream is deleted.", ctx.url("/streams"))


ACTIONS = {"create": create, "set_kind": set_kind, "set_viewable": set_viewable, "delete": delete}
PAGES = (Page("/streams", show, ACTIONS, menu="Streams"),)
