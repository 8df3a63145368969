"""An account's suppressed recipients."""

import csv
import io
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common import api
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.spreadsheet import safe_cell
from sendy_console.context import Context, Flash, Page

REASONS = api.allowed_values(pb.Suppression.DESCRIPTOR.fields_by_name["reason"])


async def show(ctx: Context) -> Response:
    return ctx.render("suppressions.html", entries=await _list(ctx, ctx.query("cursor")), reasons=REASONS)


async def add(ctx: Context) -> Flash:
    request = pb.NewSuppression(address=ctx.field("address"))
    entry = await ctx.call(ctx.api.suppressions.CreateSuppression, request)
    return Flash(f"{entry.address} is suppressed.", redirect=ctx.url("/suppressions"))


async def remove(ctx: Context) -> Flash:
    await ctx.call(ctx.api.suppressions.DeleteSuppression, pb.AddressRequest(address=ctx.field("listed")))
    return Flash(f"Removed {ctx.field('listed')[:254]}. Jobs that failed before are not sent again.")


async def export(ctx: Context) -> Response:
    async def parts(entries: pb.SuppressionList) -> AsyncIterator[str]:
        yield "address,reason,job_id,created_at\r\n"
        yield _as_csv(entries)
        while entries.next_cursor:
            entries = await _list(ctx, entries.next_cursor, MAX_PAGE_SIZE)
            yield _as_csv(entries)

    # Fetched before the download starts, so that an outage gets a page and not a broken file.
    first = await _list(ctx, "", MAX_PAGE_SIZE)
    download = {"content-disposition": 'attachment; filename="suppressed-recipients.csv"'}
    return StreamingResponse(parts(first), headers=download, media_type="text/csv")


async def _list(ctx: Context, cursor: str, limit: int = 0) -> pb.SuppressionList:
    wanted = pb.ListSuppressionsRequest(search=ctx.query("q"), reason=ctx.query("reason"), cursor=cursor, limit=limit)
    return await ctx.call(ctx.api.suppressions.ListSuppressions, wanted)


def _as_csv(entries: pb.SuppressionList) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        (safe_cell(entry.address), entry.reason, entry.job_id, entry.created_at.ToJsonString())
        for entry in entries.data
    )
    return text.getvalue()


PAGES = (
    Page("/suppressions", show, {"add": add, "remove": remove}, menu="Suppressed recipients"),
    Page("/suppressions/export", export),
)
