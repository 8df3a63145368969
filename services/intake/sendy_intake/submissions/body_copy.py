"""Stores large bodies in slices. As an argument, each would be copied whole, into a buffer that libpq never shrinks."""

import asyncio
import struct
import uuid
from collections.abc import Iterable

from sendy_common.db.database import Connection
from sendy_intake.jobs.body_cipher import SealedBody

_SLICE_BYTES = 128 * 1024
_PAUSE_SECONDS = 0.001
# The frame of COPY's binary format. psycopg's `write_row` would make it too, but around a copy of the value.
_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_END = b"\xff\xff"


async def copy_bodies(tx: Connection, bodies: Iterable[tuple[str, SealedBody]]) -> None:
    """Takes each with its email's id."""
    async with tx.driver.cursor().copy(
        "COPY bodies (email_id, sealed_key, content) FROM STDIN (FORMAT BINARY)"
    ) as copy:
        await copy.write(_START)
        for email_id, body in bodies:
            row = (3, 16, uuid.UUID(email_id).bytes, len(body.sealed_key), body.sealed_key, body.size_bytes)
            await copy.write(struct.pack(f"!hi16si{len(body.sealed_key)}si", *row))
            for piece in body.slices(_SLICE_BYTES):
                await copy.write(piece)
                await asyncio.sleep(0)
                while tx.driver.pgconn.flush():  # libpq would queue all that Postgres is not ready for
                    await asyncio.sleep(_PAUSE_SECONDS)
        await copy.write(_END)
