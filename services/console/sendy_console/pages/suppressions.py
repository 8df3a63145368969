"""An account's suppressed recipients."""

import csv
import io
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common import api
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.spreadsheet import safe_cell
from sendy_console.visit import Done, Page, Visit

REASONS = api.allowed_values(pb.Suppression.DESCRIPTOR.fields_by_name["reason"])


async def show(visit: Visit) -> Response:
    return visit.render("suppressions.html", entries=await _list(visit, visit.query("cursor")), reasons=REASONS)


async def add(visit: Visit) -> Done:
    request = pb.NewSuppression(address=visit.entered("address"))
    entry = await visit.ask(visit.api.suppressions.CreateSuppression, request)
    return Done(f"{entry.address} is suppressed.", go_to=visit.link("/suppressions"))


async def remove(visit: Visit) -> Done:
    await visit.ask(visit.api.suppressions.DeleteSuppression, pb.AddressRequest(address=visit.entered("listed")))
    return Done(f"Removed {visit.entered('listed')[:254]}. Jobs that failed before are not sent again.")


async def export(visit: Visit) -> Response:
    async def parts(entries: pb.SuppressionList) -> AsyncIterator[str]:
        yield "address,reason,job_id,created_at\r\n"
        yield _as_csv(entries)
        while entries.next_cursor:
            entries = await _list(visit, entries.next_cursor, MAX_PAGE_SIZE)
            yield _as_csv(entries)

    # Fetched before the download starts, so that an outage gets a page and not a broken file.
    first = await _list(visit, "", MAX_PAGE_SIZE)
    download = {"content-disposition": 'attachment; filename="suppressed-recipients.csv"'}
    return StreamingResponse(parts(first), headers=download, media_type="text/csv")


async def _list(visit: Visit, cursor: str, limit: int = 0) -> pb.SuppressionList:
    wanted = pb.ListSuppressionsRequest(
        search=visit.query("q"), reason=visit.query("reason"), cursor=cursor, limit=limit
    )
    return await visit.ask(visit.api.suppressions.ListSuppressions, wanted)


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
