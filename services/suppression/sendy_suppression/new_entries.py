"""Checks the entries that an account adds, and stores them."""

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common.delivery import SUPPRESSION_REASONS, Reason
from sendy_common.errors import SendyError, bad_field, invalid
from sendy_common.fields import quoted
from sendy_common.fields.addresses import parse_address
from sendy_common.fields.streams import stream_name
from sendy_common.rpc import api

REASONS = api.allowed_values(pb.Suppression.DESCRIPTOR.fields_by_name["reason"])
# An address in another script takes up to milliseconds to check, and the dispatcher's checks share this event loop.
IMPORT_SLICE_SECONDS = 0.002


class NewEntry(NamedTuple):
    address: str
    reason: str
    stream: str  # empty for the whole account


def known_stream(given: str, streams: Collection[str]) -> str:
    """An entry under a mistyped name would block nothing, and nobody would notice."""
    name = given and stream_name("stream", given)
    if name and name not in streams:
        raise invalid(f"The account has no `stream` named `{name}`. Create it, or name none for the whole account.")
    return name


def checked(entry: pb.NewSuppression, streams: Collection[str], default_stream: str = "") -> NewEntry:
    reason, stream = entry.reason or Reason.MANUAL.value, known_stream(entry.stream, streams) or default_stream
    if reason not in REASONS:
        raise bad_field("reason", f"must be one of {', '.join(REASONS)}, not {quoted(reason)}.")
    if reason == Reason.UNSUBSCRIBE and not stream:
        raise invalid("The `reason` unsubscribe needs a `stream`. To block all mail to the address, use manual.")
    if stream and reason in SUPPRESSION_REASONS.values():
        raise invalid(f"The `reason` {reason} holds for the whole account. Add this entry without a `stream`.")
    return NewEntry(parse_address("address", entry.address).key, reason, stream)


async def sort_out(
    entries: Sequence[pb.NewSuppression], streams: Collection[str], default_stream: str
) -> tuple[list[NewEntry], list[pb.RejectedEntry]]:
    good, rejected = [], []
    slice_started = time.monotonic()
    for index, entry in enumerate(entries):
        try:
            good.append(checked(entry, streams, default_stream))
        except SendyError as error:
            rejected.append(pb.RejectedEntry(index=index, message=error.message))
        if time.monotonic() - slice_started > IMPORT_SLICE_SECONDS:
            await asyncio.sleep(0)
            slice_started = time.monotonic()
    return good, rejected
