"""Stores large values in slices. As an argument, each would be copied whole, into a buffer that libpq never shrinks."""

import asyncio
import struct
import uuid
from collections.abc import Iterable

from sendy_common.db.database import Connection

_SLICE_BYTES = 128 * 1024
_PAUSE_SECONDS = 0.001
# The frame of COPY's binary format. psycopg's `write_row` would make it too, but around a copy of the value.
_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_END = b"\xff\xff"


async def copy_blobs(tx: Connection, target: str, rows: Iterable[tuple[str, bytes]]) -> None:
    """`target` is a table with two of its columns, a uuid and a bytea, such as `bodies (email_id, content)`."""
    async with tx.driver.cursor().copy(f"COPY {target} FROM STDIN (FORMAT BINARY)".encode()) as copy:
        await copy.write(_START)
        for row_id, blob in rows:
            await copy.write(struct.pack("!hi16si", 2, 16, uuid.UUID(row_id).bytes, len(blob)))
            for start in range(0, len(blob), _SLICE_BYTES):
                await copy.write(blob[start : start + _SLICE_BYTES])
                await asyncio.sleep(0)
                while tx.driver.pgconn.flush():  # libpq would queue all that Postgres is not ready for
                    await asyncio.sleep(_PAUSE_SECONDS)
        await copy.write(_END)
