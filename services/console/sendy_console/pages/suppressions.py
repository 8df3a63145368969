"""An account's suppressed recipients."""

from collections.abc import AsyncIterator

from starlette.responses import Response

from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.fields.addresses import unicode_domain
from sendy_common.rpc import api
from sendy_console.pages import suppression_import
from sendy_console.parts import lookups, searching
from sendy_console.parts.typed_addresses import added_and_known, addresses_in
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.downloads import Rows, csv_download
from sendy_console.web.rendering import words

REASONS = api.allowed_values(pb.Suppression.DESCRIPTOR.fields_by_name["reason"])
WHOLE_ACCOUNT = "-"  # in the filter. No stream's name starts so


async def show(ctx: Context) -> Response:
    wanted, entries = await _search(ctx, _filters(ctx, cursor=ctx.query("cursor")))
    hidden_by_filters = False
    if wanted.search and (ctx.query("reason") or ctx.query("stream")) and not (entries.data or wanted.cursor):
        _, unfiltered = await _search(ctx, pb.ListSuppressionsRequest(stream="*", limit=1))
        hidden_by_filters = bool(unfiltered.data)
    return ctx.render(
        "suppressions.html",
        entries=entries,
        hidden_by_filters=hidden_by_filters,
        reasons=REASONS,
        streams=await lookups.stream_names(ctx),
        whole_account=WHOLE_ACCOUNT,
    )


async def add(ctx: Context) -> Flash:
    stream, entries = ctx.field("stream"), []
    for address in addresses_in(ctx.required("address", "The address")):
        request = pb.NewSuppression(address=address, stream=stream)
        entries.append(await ctx.call(ctx.api.suppressions.CreateSuppression, request))
    new = [entry.address for entry in entries if ctx.is_new(entry.created_at)]
    old = [entry.address for entry in entries if entry.address not in new]
    told = added_and_known(new, old, f"suppressed on {stream}" if stream else "suppressed")
    return Flash(told, ctx.url("/suppressions", q=old[0] if len(entries) == len(old) == 1 else ""), warning=not new)


async def remove(ctx: Context) -> Flash:
    request = pb.AddressRequest(address=ctx.field("listed"), stream=ctx.field("listed_on"))
    if entry := await ctx.find(ctx.api.suppressions.GetSuppression, request):
        why = f"{unicode_domain(entry.address)} is listed with the reason {words(entry.reason).lower()} now"
        ctx.require_seen(entry.reason, entry.created_at, change=why)
        await ctx.delete(ctx.api.suppressions.DeleteSuppression, request)
    told = f"Removed {unicode_domain(request.address[:254])}. Jobs that failed before are not sent again."
    if cursor := ctx.query("cursor"):
        _, left = await _search(ctx, _filters(ctx, cursor=cursor, limit=1))
        if not left.data:
            return Flash(told, ctx.newer_url())
    return Flash(told)


async def export(ctx: Context) -> Response:
    async def pages() -> AsyncIterator[Rows]:
        wanted, entries = await _search(ctx, _filters(ctx, limit=MAX_PAGE_SIZE))
        while True:
            yield [(e.address, e.reason, e.job_id, e.created_at.ToJsonString(), e.stream) for e in entries.data]
            if not entries.next_cursor:
                return
            wanted.cursor = entries.next_cursor
            entries = await ctx.call(ctx.api.suppressions.ListSuppressions, wanted)

    header = ("address", "reason", "job_id", "created_at", "stream")
    return await csv_download("suppressed-recipients.csv", header, pages())


def _filters(ctx: Context, cursor: str = "", limit: int = 0) -> pb.ListSuppressionsRequest:
    stream = {"": "*", WHOLE_ACCOUNT: ""}.get(ctx.query("stream"), ctx.query("stream"))
    return pb.ListSuppressionsRequest(reason=ctx.query("reason"), stream=stream, cursor=cursor, limit=limit)


async def _search(
    ctx: Context, wanted: pb.ListSuppressionsRequest
) -> tuple[pb.ListSuppressionsRequest, pb.SuppressionList]:
    """Tries each reading of the search box. Gives the request that found something, and what it found."""
    text = ctx.query("q")
    for reading in dict.fromkeys((text, searching.fragment(text) or text)):
        wanted.search = reading
        entries = await ctx.call(ctx.api.suppressions.ListSuppressions, wanted)
        if entries.data:
            break
    return wanted, entries


PAGES = (
    Page("/suppressions", show, {"add": add, "remove": remove}, menu="Suppressed recipients"),
    Page("/suppressions/export", export, download_from="/suppressions"),
    suppression_import.PAGE,
)
