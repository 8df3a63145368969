"""Reads stored messages. One that was rescheduled gets its new `Date` as it is read, so its body is written once."""

import io
import re
from collections.abc import Iterable
from datetime import UTC
from email.utils import format_datetime

from sendy_common.db.database import Queries, Row
from sendy_common.errors import SendyError

CHUNK_BYTES = 1024 * 1024  # more than the longest header block
DATE_AS_WE_WRITE_IT = re.compile(rb"(?<=\r\nDate: )\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d \+0000(?=\r\n)")


async def read_whole(db: Queries, email_ids: Iterable[str]) -> dict[str, bytes]:
    rows = await db.fetch(
        """
        SELECT email_id, content, (SELECT redated_to FROM emails WHERE id = email_id) FROM bodies
        WHERE email_id = ANY($1)
        """,
        list(set(email_ids)),
    )
    return {row["email_id"]: _redated(row) for row in rows}


async def read(db: Queries, email_id: str, size_bytes: int) -> bytes:
    """One message of any size, in chunks. Empty if it is no longer kept."""
    body = io.BytesIO()
    while body.tell() < size_bytes:
        if not (chunk := await read_chunk(db, email_id, body.tell())):
            return b""
        body.write(chunk)
    return body.getvalue()


def gone() -> SendyError:
    return SendyError("not_found", "The email's content is no longer kept: its body is past retention, or was erased.")


async def read_chunk(db: Queries, email_id: str, offset: int) -> bytes:
    """Empty past the end, and if the body is no longer kept."""
    row = await db.fetchrow(
        """
        SELECT substring(content FROM $2::integer + 1 FOR $3::integer) AS content,
            (SELECT redated_to FROM emails WHERE id = email_id AND $2 = 0)
        FROM bodies WHERE email_id = $1
        """,
        email_id,
        offset,
        CHUNK_BYTES,
    )
    return _redated(row) if row else b""


def _redated(row: Row) -> bytes:
    content: bytes = row["content"]
    if date := row["redated_to"]:
        return DATE_AS_WE_WRITE_IT.sub(format_datetime(date.astimezone(UTC)).encode(), content, count=1)
    return content
