"""Reads stored messages. One that was rescheduled gets its new `Date` as it is read, so its body is written once."""

import io
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC
from email.utils import format_datetime

from cryptography.fernet import InvalidToken

from sendy_common.db.database import Queries, Row
from sendy_common.errors import SendyError, unavailable
from sendy_common.runtime.logs import log
from sendy_common.secrets.sealing import Sealer
from sendy_intake.jobs.body_cipher import unseal

CHUNK_BYTES = 1024 * 1024  # more than the longest header block, and than any compressed body
DATE_AS_WE_WRITE_IT = re.compile(rb"(?<=\r\nDate: )\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d \+0000(?=\r\n)")


async def read_many(
    db: Queries, sealer: Sealer, email_ids: Iterable[str], size_bytes: int = CHUNK_BYTES
) -> dict[str, bytes]:
    """The first bytes of each, by default all of one that is not large. Leaves out one that does not open."""
    rows = await db.fetch(
        """
        SELECT email_id, substring(content FOR $2::integer) AS content, sealed_key,
            (SELECT redated_to FROM emails WHERE id = email_id)
        FROM bodies WHERE email_id = ANY($1::uuid[])
        """,
        list(set(email_ids)),
        size_bytes,
    )
    found = {}
    for row in rows:
        with suppress(SendyError):
            found[row["email_id"]] = _opened(sealer, row)
    return found


async def read(db: Queries, sealer: Sealer, email_id: str, size_bytes: int) -> bytes:
    """One message of any size, in chunks. Empty if it is no longer kept."""
    body = io.BytesIO()
    while body.tell() < size_bytes:
        if not (chunk := await read_chunk(db, sealer, email_id, body.tell())):
            return b""
        body.write(chunk)
    return body.getvalue()


def gone() -> SendyError:
    return SendyError("not_found", "The email's content is no longer kept: its body is past retention, or was erased.")


async def read_chunk(db: Queries, sealer: Sealer, email_id: str, offset: int) -> bytes:
    """Empty past the end, and if the body is no longer kept."""
    row = await db.fetchrow(
        """
        SELECT email_id, substring(content FROM $2::integer + 1 FOR $3::integer) AS content, sealed_key,
            (SELECT redated_to FROM emails WHERE id = email_id AND $2 = 0)
        FROM bodies WHERE email_id = $1
        """,
        email_id,
        offset,
        CHUNK_BYTES,
    )
    return _opened(sealer, row, offset) if row else b""


def _opened(sealer: Sealer, row: Row, offset: int = 0) -> bytes:
    try:
        content = unseal(sealer, row["sealed_key"], row["content"], offset)
    except InvalidToken:
        log.error("SENDY_SECRET_KEY does not open a stored message", email_id=row["email_id"])
        raise unavailable("The message is stored under a SENDY_SECRET_KEY that is not listed") from None
    if date := row["redated_to"]:
        return DATE_AS_WE_WRITE_IT.sub(format_datetime(date.astimezone(UTC)).encode(), content, count=1)
    return content
