"""Takes JSON apart one level at a time.

A value stays a view of the request until something asks for it, and long ones are read in pieces. So a small
request cannot become a great many Python objects, and no single call keeps the interpreter for long.
"""

import io
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from sendy_common.errors import bad_field, invalid

MAX_ITEMS = 1000  # the longest list that any route takes
MAX_MEMBERS = 10_000
_BYTES_PER_STEP = 512
_PIECE_BYTES = 65_536

# A struct that is read from an array skips the items for which it has no field.
_FIRST_ITEMS: Decoder[Any] = Decoder(
    msgspec.defstruct("FirstItems", [(f"item{n}", Raw, None) for n in range(MAX_ITEMS + 1)], array_like=True)
)
_TEXT = Decoder(str)
_BYTE_VALUES = Decoder(list[Annotated[int, msgspec.Meta(ge=0, le=255)]])
# Ends inside no escape, surrogate pair or UTF-8 sequence.
_TEXT_PIECE = re.compile(rb"(?:[^\\]{1,256}+|\\u[dD][89abAB]..\\u....|\\u....|\\.){1,256}+[\x80-\xbf]{0,3}", re.S)
_LIST_PIECE = re.compile(rb"(.{1,%d}[^,]*+),?" % _PIECE_BYTES, re.S)
_EMPTY = re.compile(rb'(?:null|""|\[\s*+\])\s*+')
_EMPTY_OBJECT = re.compile(rb"\{\s*+\}")


class OutOfSteps(Exception):
    pass


class Budget:
    """Bounds the work on one request. A step is about what one small value costs."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def spend(self, steps: int = 1, *, scanning: int = 0) -> None:
        self._steps -= steps + scanning // _BYTES_PER_STEP
        if self._steps < 0:
            raise OutOfSteps


class _Name:
    """Equal to no other, so that an object keeps a member that is given twice."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def starts_with(value: memoryview, character: str) -> bool:
    return value[0] == ord(character)


def is_null(value: memoryview) -> bool:
    return starts_with(value, "n")


def is_empty(value: memoryview) -> bool:
    return _EMPTY.fullmatch(value) is not None


def holds_nothing(value: memoryview) -> bool:
    return is_empty(value) or _EMPTY_OBJECT.fullmatch(value) is not None


def members(value: memoryview, budget: Budget) -> list[tuple[str, memoryview]]:
    budget.spend(scanning=len(value))
    count = 0

    def name(_: type, text: str) -> _Name:
        nonlocal count
        count += 1
        if count > MAX_MEMBERS:
            raise invalid(f"An object has more than {MAX_MEMBERS} members. Send fewer.")
        budget.spend()
        return _Name(text)

    found = msgspec.json.decode(value, type=dict[_Name, Raw], dec_hook=name)
    return [(key.text, memoryview(raw)) for key, raw in found.items()]


def items(path: str, value: memoryview, budget: Budget) -> Iterator[memoryview]:
    """A lone value counts as a list of one, and `null` is no item."""
    if starts_with(value, "["):
        found = list(filter(None, msgspec.structs.astuple(_FIRST_ITEMS.decode(value))))
        budget.spend(10 + len(found), scanning=len(value))
        if len(found) > MAX_ITEMS:
            raise bad_field(path, f"has more than {MAX_ITEMS} items. Send fewer.")
        yield from (memoryview(item) for item in found if not is_null(memoryview(item)))
    elif not is_null(value):
        yield value


def utf8(value: memoryview) -> bytes:
    """A string's text. As a `str`, one emoji would make a long one four times the size."""
    if len(value) <= _PIECE_BYTES:
        return _TEXT.decode(value).encode()
    text = io.BytesIO()
    for piece in _TEXT_PIECE.finditer(value[1:-1]):
        text.write(_TEXT.decode(b'"%b"' % piece[0]).encode())
    return text.getvalue()


def byte_values(value: memoryview) -> bytes:
    content = io.BytesIO()
    for piece in _LIST_PIECE.finditer(value[1:-1]):
        content.write(bytes(_BYTE_VALUES.decode(b"[%b]" % piece[1])))
    return content.getvalue()
