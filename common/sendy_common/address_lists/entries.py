"""What is read from a list of addresses, whatever its format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sendy_common.address_lists.reasons import SOFT_BOUNCE, SUBSCRIBED, DamagedReason, reason_in
from sendy_common.address_lists.spreadsheet import cell_text
from sendy_common.delivery import SUPPRESSION_REASONS

_LIKE_AN_ADDRESS = re.compile(r"[^\s,;|@]+@[^\s,;|@]+")
_WITH_A_NAME = re.compile(r"[^<>@]*<([^<>]+)>")
_MAILTO = re.compile("^mailto:", re.IGNORECASE)


class UnreadableList(Exception):
    """Nothing can be taken from the file without guessing."""


class Entry(NamedTuple):
    line: int
    address: str
    reason: str | None


class NewEntry(NamedTuple):
    """An entry as the API takes it."""

    line: int
    address: str
    reason: str
    stream: str


class BadRow(NamedTuple):
    line: int
    message: str


@dataclass
class AddressList:
    entries: list[Entry] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    title_lines: int = 0
    soft_bounces: list[Entry] = field(default_factory=list)
    subscribers: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unit: str = "Line"  # what the numbers of its entries count
    # By line. In `entries` an unsubscribe is `manual`, which is all that it can be without a stream.
    _streams: dict[int, str] = field(default_factory=dict)
    _unsubscribes: set[int] = field(default_factory=set)

    def add(self, line: int, address: str, headings: Sequence[str], cells: Sequence[str]) -> None:
        try:
            reason = reason_in(headings, cells)
        except DamagedReason as error:
            self.bad_rows.append(BadRow(line, str(error)))
            return
        if reason == "unsubscribe":
            self._unsubscribes.add(line)
            reason = "manual"
        if stream := dict(zip(headings, cells, strict=False)).get("stream"):
            self._streams[line] = stream
        skipped = {SOFT_BOUNCE: self.soft_bounces, SUBSCRIBED: self.subscribers}
        skipped.get(reason or "", self.entries).append(Entry(line, address, reason))

    def new_entries(self, default_reason: str = "manual", default_stream: str = "") -> list[NewEntry]:
        """Bounces and complaints hold for the whole account, whichever stream they were listed under."""
        new = []
        for line, address, given in self.entries:
            reason, stream = given or default_reason, self._streams.get(line, default_stream).strip().lower()
            if reason in SUPPRESSION_REASONS.values():
                stream = ""
            elif stream and line in self._unsubscribes:
                reason = "unsubscribe"
            new.append(NewEntry(line, address, reason, stream))
        return new


def bare_address(cell: str) -> str:
    named = _WITH_A_NAME.fullmatch(cell)
    return _MAILTO.sub("", cell_text(named[1].strip() if named else cell))


def is_address(cell: str) -> bool:
    return _LIKE_AN_ADDRESS.fullmatch(bare_address(cell)) is not None
