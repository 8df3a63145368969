"""What is read from a list of addresses, whatever its format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sendy_cli.list_reasons import SOFT_BOUNCE, DamagedReason, reason_in
from sendy_common.spreadsheet import cell_text

_LIKE_AN_ADDRESS = re.compile(r"[^\s,;|@]+@[^\s,;|@]+")
_WITH_A_NAME = re.compile(r"[^<>@]*<([^<>]+)>")
_MAILTO = re.compile("^mailto:", re.IGNORECASE)


class UnreadableList(Exception):
    """Nothing can be taken from the file without guessing."""


class Entry(NamedTuple):
    line: int
    address: str
    reason: str | None


class BadRow(NamedTuple):
    line: int
    message: str


@dataclass
class AddressList:
    entries: list[Entry] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    title_lines: int = 0
    soft_bounces: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unit: str = "Line"  # what the numbers of its entries count

    def add(self, line: int, address: str, headings: Sequence[str], cells: Sequence[str]) -> None:
        try:
            reason = reason_in(headings, cells)
        except DamagedReason as error:
            self.bad_rows.append(BadRow(line, str(error)))
        else:
            (self.soft_bounces if reason == SOFT_BOUNCE else self.entries).append(Entry(line, address, reason))


def bare_address(cell: str) -> str:
    named = _WITH_A_NAME.fullmatch(cell)
    return _MAILTO.sub("", cell_text(named[1].strip() if named else cell))


def is_address(cell: str) -> bool:
    return _LIKE_AN_ADDRESS.fullmatch(bare_address(cell)) is not None
