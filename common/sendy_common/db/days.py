"""Lists by UTC day: their `start` and `end`, and their paging."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Protocol

from sqlalchemy import ColumnElement, and_, or_, tuple_

from sendy_common.db.database import Row
from sendy_common.errors import bad_field
from sendy_common.fields import MAX_PAGE_SIZE, has_control, is_id, page_size, quoted


class DaysRequest(Protocol):
    start: str
    end: str


class PagedDaysRequest(DaysRequest, Protocol):
    limit: int
    cursor: str


def day_range(request: DaysRequest) -> tuple[date, date]:
    start, end = _day("start", request.start, date.min), _day("end", request.end, date.max)
    if start > end:
        raise bad_field("start", "is after `end`. Swap them.")
    return start, end


def day_of_cursor(cursor: str) -> date:
    """For a list whose pages are whole days. The next page is the day before this one."""
    return _day("cursor", cursor, date.max)


def _day(field: str, text: str, default: date) -> date:
    try:
        return date.fromisoformat(text.strip()) if text.strip() else default
    except ValueError:
        raise bad_field(field, f"must be a day such as 2026-12-25, not {quoted(text)}.") from None


@dataclass(frozen=True)
class DayPage:
    """A page of rows that fall by `day`, and within a day rise by `account_id`, then by `stream` if they have one."""

    start: date
    end: date
    size: int
    after: tuple[str, str] | None = None  # the last row shown of the day `end`

    @classmethod
    def of(cls, request: PagedDaysRequest) -> "DayPage":
        start, end = day_range(request)
        size = page_size(request.limit or MAX_PAGE_SIZE)
        if not request.cursor:
            return cls(start, end, size)
        day, account_id, stream = _read_cursor(request.cursor)
        return cls(start, day, size, (account_id, stream)) if day <= end else cls(start, end, size)

    @property
    def fetch(self) -> int:
        return self.size + 1

    def holds(self, day: ColumnElement[date], *key: ColumnElement[Any]) -> ColumnElement[bool]:
        """Whether a row is on this page or a later one."""
        within = day.between(self.start, self.end)
        if self.after is None:
            return within
        return and_(within, or_(day < self.end, tuple_(*key) > self.after[: len(key)]))

    def cut(self, rows: Sequence[Row]) -> tuple[Sequence[Row], str]:
        """The rows to show, and the next cursor."""
        if len(rows) <= self.size:
            return rows, ""
        last = rows[self.size - 1]
        return rows[: self.size], f"{last['day']}_{last['account_id']}_{last.get('stream', '')}"


def _read_cursor(cursor: str) -> tuple[date, str, str]:
    try:
        day, account_id, stream = cursor.split("_", 2)
        if is_id(account_id) and not has_control(stream):
            return date.fromisoformat(day), account_id, stream
    except ValueError:
        pass
    raise bad_field("cursor", "must be the `next_cursor` of an earlier page.")
