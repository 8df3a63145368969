"""Checks on the plain fields of a request, and the paging of lists."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol, TypeVar

import uuid_utils
from google.protobuf.timestamp_pb2 import Timestamp

from sendy_common.errors import bad_field, not_found

Row = TypeVar("Row")

LOWEST_ID = "00000000-0000-0000-0000-000000000000"
HIGHEST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"
DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000

_EPOCH = datetime.fromtimestamp(0, UTC)
_ID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
# Control characters other than tab, and all else that some program takes for a line break.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


def new_id() -> str:
    return str(uuid_utils.uuid7())


def first_id_at(moment: datetime) -> str:
    """Ids sort by time, so a range of ids stands in for an index on the time of creation."""
    digits = f"{max(0, int(moment.timestamp() * 1000)):012x}"
    return f"{digits[:8]}-{digits[8:]}{LOWEST_ID[13:]}"


def millisecond_of(some_id: str) -> str:
    """The part of an id that all ids made in that millisecond have in common."""
    return some_id[:13]


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def path_id(text: str, what: str) -> str:
    if not is_id(text):
        raise not_found(what)
    return text.lower()


def field_id(field: str, text: str) -> str:
    if not is_id(text):
        raise bad_field(field, f"must be an id, but it is {quoted(text)}.")
    return text.lower()


def quoted(text: str) -> str:
    """A caller's text, short and safe to put in a message."""
    shown = repr(text[:81])  # an escape makes one character up to ten
    return shown if len(shown) <= 82 else f"{shown[:78]}...{shown[0]}"


def has_control(text: str) -> bool:
    return _CONTROL.search(text) is not None


def one_line(field: str, text: str, max_length: int, *, required: bool = False) -> str:
    if required and not text.strip():
        raise bad_field(field, "is required.")
    if len(text) > max_length:
        raise bad_field(field, f"is longer than {max_length} characters. Shorten it.")
    if has_control(text):
        raise bad_field(field, "holds a line break, NUL or other control character. Remove it.")
    return text


def storable(text: str, max_length: int = 1000) -> str:
    """Text from outside that must be kept whatever it holds, such as a provider's reply."""
    return _CONTROL.sub(" ", text[:max_length]).encode(errors="replace").decode()


def timestamp(when: datetime | None) -> Timestamp | None:
    """Several times quicker than protobuf's own conversion, which shows on the send path."""
    if when is None:
        return None
    since = when - _EPOCH
    return Timestamp(seconds=since.days * 86400 + since.seconds, nanos=since.microseconds * 1000)


def moment(field: str, given: Timestamp) -> datetime:
    try:
        return given.ToDatetime(UTC)
    except ValueError:
        raise bad_field(field, "is not a possible time.") from None


class PagedRequest(Protocol):
    limit: int
    cursor: str


def page_size(limit: int) -> int:
    if not 0 <= limit <= MAX_PAGE_SIZE:
        raise bad_field("limit", f"must be from 1 to {MAX_PAGE_SIZE}.")
    return limit or DEFAULT_PAGE_SIZE


@dataclass(frozen=True)
class Page:
    """A page of rows with ids below `before`. A query fetches one more than `size`, to see the end."""

    before: str
    size: int

    @classmethod
    def of(cls, request: PagedRequest) -> "Page":
        if request.cursor and not is_id(request.cursor):
            raise bad_field("cursor", "must be the `next_cursor` of an earlier page.")
        return cls(request.cursor or HIGHEST_ID, page_size(request.limit))

    @property
    def fetch(self) -> int:
        return self.size + 1

    def cut(self, rows: Sequence[Row], cursor_of: Callable[[Row], str]) -> tuple[Sequence[Row], str]:
        """The rows to show, and the next cursor."""
        return rows[: self.size], cursor_of(rows[self.size - 1]) if len(rows) > self.size else ""
