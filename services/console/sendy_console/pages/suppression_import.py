"""Adds a list of addresses from a file, which is read as `sendy suppressions import` reads it."""

import asyncio
from collections.abc import Sequence

from starlette.responses import Response

from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common.address_lists.entries import AddressList, BadRow, UnreadableList
from sendy_common.address_lists.reading import decoded, read_list
from sendy_common.delivery import Reason
from sendy_common.errors import invalid
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_console.parts import lookups
from sendy_console.web.context import Context, Flash, Page
from sendy_console.web.rendering import count

# Any more would be spooled to disk, which a container may not have.
MAX_BYTES = 1024 * 1024

_TURNS = Turns(1)  # reading a file takes up to a second of CPU


async def show(ctx: Context, bad_rows: Sequence[tuple[str, str]] = ()) -> Response:
    streams = await lookups.stream_names(ctx)
    return ctx.render(
        "suppression_import.html", streams=streams, reasons=list(Reason), max_bytes=MAX_BYTES, bad_rows=bad_rows
    )


async def run_import(ctx: Context) -> Flash | Response:
    async with _TURNS.of(ctx.user.account_id):
        listed = await asyncio.to_thread(_read, ctx.form.upload, ctx.text("addresses"))
        entries = listed.new_entries(ctx.field("reason") or Reason.MANUAL, ctx.field("stream"))
        added, already_listed, rejected = 0, 0, [*listed.bad_rows]
        for start in range(0, len(entries), MAX_PAGE_SIZE):
            part = entries[start : start + MAX_PAGE_SIZE]
            new = (pb.NewSuppression(address=each.address, reason=each.reason, stream=each.stream) for each in part)
            result = await ctx.call(ctx.api.suppressions.ImportSuppressions, pb.ImportSuppressionsRequest(entries=new))
            added, already_listed = added + result.added, already_listed + result.already_listed
            rejected += (BadRow(part[each.index].line, each.message) for each in result.rejected)
    told = [f"Imported {count(added, 'address', 'addresses')}."]
    if already_listed:
        told.append(f"{already_listed:,} {'was' if already_listed == 1 else 'were'} already listed.")
    if listed.subscribers:
        told.append(f"Skipped {len(listed.subscribers):,} still subscribed.")
    if listed.soft_bounces:
        told.append(f"Skipped {count(len(listed.soft_bounces), 'soft bounce')}.")
    if rejected:
        told.append(f"Could not take {count(len(rejected), 'row')}.")
    flash = Flash(" ".join(told + list(listed.notes)), ctx.url("/suppressions"), warning=bool(rejected or listed.notes))
    if not flash.warning:
        return flash
    ctx.flash = flash  # on this page, which still has what was pasted
    return await show(ctx, [(f"{listed.unit} {row.line}", row.message) for row in sorted(rejected)])


def _read(upload: bytes, pasted: str) -> AddressList:
    if bool(upload) == bool(pasted.strip()):
        raise invalid("Either choose a file that holds addresses, or paste them.")
    try:
        return read_list(decoded(upload) or pasted)
    except UnreadableList as error:
        raise invalid(str(error)) from None


PAGE = Page("/suppressions/import", show, {"import": run_import}, max_form_bytes=MAX_BYTES)
