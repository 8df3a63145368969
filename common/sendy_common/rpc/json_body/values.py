"""Reads single JSON values, and says in plain words what to send when one will not do."""

import binascii
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.timestamp_pb2 import Timestamp

from sendy_common.errors import SendyError, invalid
from sendy_common.fields import quoted
from sendy_common.rpc.json_body import syntax
from sendy_common.rpc.json_body.syntax import Budget, starts_with

A_TIME = "a time with its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00"
_FILE = "the file in base64, a base64 `data:` URI, or a list of byte values from 0 to 255"
_MAX_SCALAR_BYTES = 400
_MAX_QUOTED = 100

_TIME = re.compile(
    r"(\d{1,4})-(\d\d?)-(\d\d?)[T ](\d\d?):(\d\d?):([0-5]?\d|60)(?:\.(\d*))?"
    r" ?(?:Z|UTC|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)",
    re.ASCII | re.IGNORECASE,
)
_DATA_URI = re.compile(rb"data:([ -+\--~]{0,500}?);base64,", re.IGNORECASE)
_OTHER_PARAMETERS = re.compile(r";(?!(?:charset|method)=)[^;]*", re.IGNORECASE)  # such as a name, percent-encoded
_STANDARD_ALPHABET = bytes.maketrans(b"-_.", b"+/=")
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


class File(NamedTuple):
    content: bytes
    media_type: str = ""


def wrong(path: str, wanted: str, value: memoryview) -> SendyError:
    if starts_with(value, "{") or starts_with(value, "["):
        given = "an object" if starts_with(value, "{") else "a list"
    elif starts_with(value, '"'):
        given = quoted(str(value[1:-1][:_MAX_SCALAR_BYTES], errors="replace"))
    else:
        given = quoted(str(value[:_MAX_SCALAR_BYTES], errors="replace")).strip("'")
    fits = len(path) + len(given) <= _MAX_QUOTED  # a path may be the caller's text too
    return invalid(f"`{path}` must be {wanted}" + (f", not {given}." if fits else "."))


def text(path: str, value: memoryview) -> bytes:
    if not starts_with(value, '"'):
        raise wrong(path, "text in double quotes", value)
    try:
        return syntax.utf8(value)
    except (msgspec.DecodeError, UnicodeError):
        raise invalid(f"`{path}` is not UTF-8. Send all text as UTF-8, and files in base64.") from None


def _spelling(path: str, value: memoryview) -> str:
    """A short value, with or without quotes."""
    if len(value) > _MAX_SCALAR_BYTES:
        return ""
    return str(text(path, value) if starts_with(value, '"') else value, errors="replace")


def _boolean(path: str, value: memoryview) -> bool:
    truth = _TRUTHS.get(_spelling(path, value).lower())
    if truth is None or chr(value[0]).isdigit():
        raise wrong(path, "true or false", value)
    return truth


def _number(path: str, value: memoryview) -> float:
    with suppress(ValueError):
        if abs(number := float(_spelling(path, value))) < float("inf"):
            return number
    raise wrong(path, "a number", value)


def _whole_number(lowest: int, highest: int) -> Callable[[str, memoryview], int]:
    def read(path: str, value: memoryview) -> int:
        spelling = _spelling(path, value)
        with suppress(ValueError, OverflowError):
            number = int(spelling) if spelling.lstrip("+-").isdigit() else float(spelling)
            if number == int(number) and lowest <= number <= highest:
                return int(number)
            if number == int(number):
                raise wrong(path, f"a whole number from {lowest} to {highest}", value)
        raise wrong(path, "a whole number", value)

    return read


SCALARS: dict[int, Callable[[str, memoryview], bytes | float]] = {
    FieldDescriptor.CPPTYPE_STRING: text,
    FieldDescriptor.CPPTYPE_BOOL: _boolean,
    FieldDescriptor.CPPTYPE_DOUBLE: _number,
    FieldDescriptor.CPPTYPE_INT32: _whole_number(-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_UINT32: _whole_number(0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_INT64: _whole_number(-(2**63), 2**63 - 1),
}


def time(path: str, value: memoryview) -> Timestamp:
    """RFC 3339, and the spellings near it that leave no doubt. A time with no zone could be any of 26 hours."""
    if match := _TIME.fullmatch(_spelling(path, value)):
        year, month, day, hour, minute, second = map(int, match.groups()[:6])
        fraction, sign, zone_hours, zone_minutes = match.groups("")[6:]
        ahead = timedelta(hours=int(sign + zone_hours or 0), minutes=int(sign + (zone_minutes or "0")))
        with suppress(ValueError, OverflowError):
            moment = datetime(year, month, day, hour, minute, tzinfo=UTC) + timedelta(seconds=second) - ahead
            return Timestamp(seconds=int(moment.timestamp()), nanos=int(fraction[:9].ljust(9, "0")))
    raise wrong(path, A_TIME, value)


def file(path: str, value: memoryview, budget: Budget) -> File:
    if starts_with(value, '"'):
        return _from_base64(path, value)
    if starts_with(value, "{"):  # as Node prints a Buffer
        buffer = dict(syntax.members(value, budget))
        if {"type", "data"} <= buffer.keys() and _spelling(path, buffer["type"]) == "Buffer":
            value = buffer["data"]
    if not starts_with(value, "["):
        raise wrong(path, _FILE, value)
    budget.spend(scanning=8 * len(value))
    try:
        return File(syntax.byte_values(value))
    except (msgspec.DecodeError, UnicodeError):
        raise invalid(f"`{path}` has an item that is not a byte value. Send {_FILE}.") from None


def _from_base64(path: str, value: memoryview) -> File:
    encoded, media_type = text(path, value), ""
    if uri := _DATA_URI.match(encoded[:600]):
        encoded, media_type = encoded[uri.end() :], _OTHER_PARAMETERS.sub("", uri[1].decode())
    # Text is seldom valid in either alphabet alone, and it must not pass for base64.
    if not ((b"-" in encoded or b"_" in encoded) and (b"+" in encoded or b"/" in encoded)):
        encoded = encoded.translate(_STANDARD_ALPHABET, delete=b"\r\n")
        if not encoded.endswith(b"="):
            encoded += b"=" * (-len(encoded) % 4)
        with suppress(binascii.Error):
            if len(encoded) % 4 == 0:
                return File(binascii.a2b_base64(encoded, strict_mode=True), media_type)
    raise invalid(f"`{path}` is not base64, which has no spaces. Send {_FILE}.")
