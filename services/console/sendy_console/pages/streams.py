"""An account's streams."""

from typing import Any

from starlette.responses import Response

from sendy.intake.v1 import streams_pb2 as pb
from sendy_console.web.context import Context, Flash, Page


async def show(ctx: Context) -> Response:
    return ctx.render("streams.html", streams=await ctx.call(ctx.api.streams.ListStreams, ctx.paging))


async def show_settings(ctx: Context) -> Response:
    return ctx.render("stream.html", stream=await _get(ctx, ctx.id))


async def create(ctx: Context) -> Flash:
    name = ctx.required("name", "The name")
    request = pb.CreateStreamRequest(name=name, kind=ctx.field("kind"), viewable=bool(ctx.field("viewable")))
    stream = await ctx.call(ctx.api.streams.CreateStream, request)
    return Flash(f"The stream {stream.name} is ready.", ctx.url("/streams"))


async def set_kind(ctx: Context) -> Flash:
    stream = await _change_row(ctx, kind=ctx.field("new_kind"))
    return Flash(f"The stream {stream.name} is {stream.kind} now.")


async def set_viewable(ctx: Context) -> Flash:
    stream = await _change_row(ctx, viewable=ctx.field("shown") == "true")
    return Flash(f"The content of emails in {stream.name} is {'viewable' if stream.viewable else 'hidden'} now.")


async def pause(ctx: Context) -> Flash:
    return Flash(f"The stream {(await _change_row(ctx, paused=True)).name} is paused. Its mail is taken, and waits.")


async def resume(ctx: Context) -> Flash:
    stream = await _get(ctx, ctx.field("stream"))
    if stream.paused:
        ctx.require_seen(stream.paused_at, change=f"{stream.name} has been resumed and paused again since")
        await ctx.call(ctx.api.streams.UpdateStream, pb.UpdateStreamRequest(name=stream.name, paused=False))
    return Flash(f"The stream {stream.name} is sending again.")


async def save_settings(ctx: Context) -> Flash:
    stream = await _get(ctx, ctx.id)
    saved = stream.title, stream.track_opens, stream.track_clicks
    title, opens, clicks = ctx.field("title"), bool(ctx.field("track_opens")), bool(ctx.field("track_clicks"))
    if saved != (title, opens, clicks):
        ctx.require_seen(*saved, change="someone has changed these settings. Reload the page to see how")
    request = pb.UpdateStreamRequest(name=stream.name, title=title, track_opens=opens, track_clicks=clicks)
    await ctx.call(ctx.api.streams.UpdateStream, request)
    return Flash("The settings are saved. Tracking applies to mail that is submitted from now on.")


async def delete(ctx: Context) -> Flash:
    named = pb.StreamRequest(name=ctx.field("stream"))
    if stream := await ctx.find(ctx.api.streams.GetStream, named):
        _require_same(ctx, stream)
        await ctx.delete(ctx.api.streams.DeleteStream, named)
    return Flash("The stream is deleted.", ctx.url("/streams"))


async def _get(ctx: Context, name: str) -> pb.Stream:
    return await ctx.call(ctx.api.streams.GetStream, pb.StreamRequest(name=name))


async def _change_row(ctx: Context, **change: Any) -> pb.Stream:
    stream = await _get(ctx, ctx.field("stream"))
    _require_same(ctx, stream)
    return await ctx.call(ctx.api.streams.UpdateStream, pb.UpdateStreamRequest(name=stream.name, **change))


def _require_same(ctx: Context, stream: pb.Stream) -> None:
    ctx.require_seen(stream.created_at, change=f"{stream.name} has been deleted since, and this is a new stream")


ACTIONS = {
    "create": create,
    "set_kind": set_kind,
    "set_viewable": set_viewable,
    "pause": pause,
    "resume": resume,
    "delete": delete,
}
PAGES = (Page("/streams", show, ACTIONS, menu="Streams"), Page("/streams/{id}", show_settings, {"save": save_settings}))
