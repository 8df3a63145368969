"""Reads single JSON values, and says in plain words what to send when one will not do."""

import binascii
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from google.protobuf.descriptor import FieldDescriptor

from sendy_common.errors import SendyError, bad_field
from sendy_common.fields import quoted
from sendy_common.rpc.json_body import syntax
from sendy_common.rpc.json_body.syntax import Budget, starts_with

A_TIME = "a time with its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00"
_FILE = "the file in base64, a base64 `data:` URI, or a list of byte values from 0 to 255"
_MAX_SCALAR_BYTES = 400
_MAX_QUOTED = 100

_NUMBER = re.compile(rb"-?\d{1,40}(?:\.\d{1,40})?")
_DATA_URI = re.compile(rb"data:([ -+\--~]{0,500}?);base64,", re.IGNORECASE)
_OTHER_PARAMETERS = re.compile(r";(?!(?:charset|method)=)[^;]*", re.IGNORECASE)  # such as a name, percent-encoded
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")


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
    return bad_field(path, f"must be {wanted}" + (f", not {given}." if fits else "."))


def text(path: str, value: memoryview) -> bytes:
    if not starts_with(value, '"'):
        raise wrong(path, "text in double quotes", value)
    try:
        return syntax.utf8(value)
    except (msgspec.DecodeError, UnicodeError):
        raise bad_field(path, "is not UTF-8. Send all text as UTF-8, and files in base64.") from None


def header(name: str, path: str, value: memoryview, budget: Budget) -> bytes:
    """Also a number or a list, as Rails gives them. Ids stand between spaces, and other items between commas."""
    between = b" " if name.lower() in ("references", "in-reply-to") else b", "
    items = syntax.items(path, value, budget) if starts_with(value, "[") else [value]
    return between.join(bytes(item) if _NUMBER.fullmatch(item) else text(path, item) for item in items)


def _spelling(path: str, value: memoryview) -> str:
    """A short value, with or without quotes."""
    if len(value) > _MAX_SCALAR_BYTES:
        return ""
    return str(text(path, value) if starts_with(value, '"') else value, errors="replace")


def _scalar(kind: Any, wanted: str) -> Callable[[str, memoryview], Any]:
    """Also in quotes, as a form or a shell variable gives it."""

    def read(path: str, value: memoryview) -> Any:
        try:
            return msgspec.convert(_spelling(path, value), kind, strict=False)
        except msgspec.ValidationError:
            raise wrong(path, wanted, value) from None

    return read


def _whole_number(lowest: int, highest: int) -> Callable[[str, memoryview], Any]:
    read = _scalar(int, "a whole number")

    def read_within(path: str, value: memoryview) -> Any:
        if not lowest <= (number := read(path, value)) <= highest:
            raise wrong(path, f"a whole number from {lowest} to {highest}", value)
        return number

    return read_within


SCALARS: dict[int, Callable[[str, memoryview], Any]] = {
    FieldDescriptor.CPPTYPE_STRING: text,
    FieldDescriptor.CPPTYPE_BOOL: _scalar(bool, "true or false"),
    FieldDescriptor.CPPTYPE_INT32: _whole_number(-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_UINT32: _whole_number(0, 2**32 - 1),
}


def time(path: str, value: memoryview) -> datetime:
    """ISO 8601, also as Ruby and SQL print it. A time with no zone could be any of 26 hours."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(_spelling(path, value).upper().replace(" UTC", "Z"))
        if moment.tzinfo:
            return moment.astimezone(UTC)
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
        raise bad_field(path, f"has an item that is not a byte value. Send {_FILE}.") from None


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
    raise bad_field(path, f"is not base64, which has no spaces. Send {_FILE}.")
