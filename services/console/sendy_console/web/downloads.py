"""Lists as CSV files."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence

from starlette.responses import Response, StreamingResponse

from sendy_common.address_lists.spreadsheet import safe_cell

Rows = Iterable[Sequence[str | int]]


async def csv_download(filename: str, header: Sequence[str], pages: AsyncIterator[Rows]) -> Response:
    # Fetched before the download starts, so that an outage gets a page and not a broken file.
    first: Rows = await anext(pages, ())

    async def parts() -> AsyncIterator[str]:
        yield _as_csv([header, *first])
        async for rows in pages:
            yield _as_csv(rows)

    attachment = {"content-disposition": f'attachment; filename="{filename}"'}
    return StreamingResponse(parts(), headers=attachment, media_type="text/csv")


def _as_csv(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([safe_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()
