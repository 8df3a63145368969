"""Reads a list of addresses as other providers and spreadsheets save it.

This finds the addresses and their lines. Whether an address is valid is for the API to say.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sendy_common.spreadsheet import cell_text

SEPARATORS = ",;\t|"
SAMPLE_LINES = 100  # the headings, or else the first address, must come this early

# Names are as `_plain` leaves them. The best comes first: beside "Email", "Address" is a street.
ADDRESS_HEADINGS = (
    "recipientemail",
    "recipientaddress",
    "emailaddress",
    "email",
    "emailaddresses",
    "emails",
    "emailadresse",
    "recipient",
    "recipients",
    "to",
    "mail",
    "address",
    "addresses",
)
REASON_HEADINGS = {"reason", "suppressionreason", "type", "bouncetype", "source", "status", "event"}
REASONS = {
    **dict.fromkeys(("hardbounce", "hardbounced", "bounce", "bounced", "bouncerule", "permanent"), "hard_bounce"),
    **dict.fromkeys(("complaint", "complained", "spamcomplaint", "spamreport", "spam", "abuse"), "complaint"),
    **dict.fromkeys(("manual", "manualsuppression", "manuallyadded", "unsubscribe", "unsubscribed", "unsub"), "manual"),
}

_LIKE_AN_ADDRESS = re.compile(r"[^\s,;|@]+@[^\s,;|@]+")
_WITH_A_NAME = re.compile(r"[^<>@]*<([^<>]+)>")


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


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Layout(NamedTuple):
    separator: str
    column: int
    first_line: int  # of the headings, or without them of the first entry
    headings: list[str]


def read_list(text: str, heading: str | None = None) -> AddressList:
    if "\0" in text:
        raise UnreadableList("The file is not plain text. Save it as CSV in UTF-8, or give its --encoding.")
    lines = io.StringIO(text.replace("\ufeff", ""), newline=None).readlines()
    samples = {separator: list(_rows(lines[:SAMPLE_LINES], separator)) for separator in SEPARATORS}
    layout = _by_headings(samples, [_plain(heading)] if heading else ADDRESS_HEADINGS)
    if heading and not layout:
        raise UnreadableList(f"No column has the heading {heading!r}.")
    layout = layout or _by_content(samples)
    reason_columns = [index for index, name in enumerate(layout.headings) if name in REASON_HEADINGS]

    found = AddressList()
    for line, cells in _rows(lines, layout.separator, check_quotes=True):
        address = _address(cells[layout.column]) if layout.column < len(cells) else ""
        unheaded = [
            cell for index, cell in enumerate(cells) if index >= len(layout.headings) and index != layout.column
        ]
        if line < layout.first_line and _is_address(address):
            found.bad_rows.append(BadRow(line, "It is above the headings. Move it below them."))
        elif line < layout.first_line:
            found.title_lines += 1
        elif "@" not in address and [*map(_plain, cells)] == layout.headings:
            continue  # also where two exports were joined
        elif not address:
            found.bad_rows.append(BadRow(line, f"There is no address in column {layout.column + 1}."))
        elif any(map(_is_address, unheaded)):
            found.bad_rows.append(BadRow(line, "There are several addresses. Put each on a line of its own."))
        else:
            said = [cells[index] for index in reason_columns if index < len(cells)] or unheaded
            reason = next(filter(None, (REASONS.get(_plain(cell)) for cell in said)), None)
            found.entries.append(Entry(line, address, reason))
    return found


def _rows(lines: list[str], separator: str, *, check_quotes: bool = False) -> Iterator[_Row]:
    """The rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            if check_quotes and reader.line_num > start + 1:
                # A cell may hold line breaks, but a stray quote would swallow the rows below it unseen.
                list(csv.reader(lines[start : reader.line_num], delimiter=separator, strict=True))
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(start + 1, stripped)
            start = reader.line_num
    except csv.Error:
        raise UnreadableList(f"Line {start + 1} has a quote that is not closed, or is far too long.") from None


def _by_headings(samples: dict[str, list[_Row]], wanted: Sequence[str]) -> _Layout | None:
    """A title may read like a heading, so the row with most addresses below wins, then the nearest and widest."""
    candidates = []
    for separator, rows in samples.items():
        for position, (line, cells) in enumerate(rows):
            names = [*map(_plain, cells)]
            column = next((names.index(name) for name in wanted if name in names), None)
            if column is None or any("@" in cell for cell in cells):
                continue
            below = ("".join(row.cells[column : column + 1]) for row in rows[position + 1 :])
            hits = [distance for distance, cell in enumerate(below) if _is_address(cell)]
            candidates.append(((-len(hits), hits[:1], -len(names)), _Layout(separator, column, line, names)))
    if not candidates:
        return None
    best = min(candidates, key=lambda candidate: candidate[0])[1]
    if best.headings.count(best.headings[best.column]) > 1:
        raise UnreadableList(f"Line {best.first_line} has the heading of the addresses twice. Rename one.")
    return best


def _by_content(samples: dict[str, list[_Row]]) -> _Layout:
    counts = {
        separator: Counter(index for row in rows for index, cell in enumerate(row.cells) if _is_address(cell))
        for separator, rows in samples.items()
    }
    separator = max(counts, key=lambda each: max(counts[each].values(), default=0))
    if not counts[separator]:
        raise UnreadableList(f"No column holds addresses in the first {SAMPLE_LINES} lines.")
    (column, most), *others = counts[separator].most_common(2)
    if others and others[0][1] * 2 > most:
        raise UnreadableList("Several columns hold addresses. Give the heading of the right one with --column.")
    first_line = next(line for line, cells in samples[separator] if "@" in "".join(cells[column : column + 1]))
    return _Layout(separator, column, first_line, [])


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _address(cell: str) -> str:
    named = _WITH_A_NAME.fullmatch(cell)
    return cell_text(named[1].strip() if named else cell).removeprefix("mailto:")


def _is_address(cell: str) -> bool:
    return _LIKE_AN_ADDRESS.fullmatch(_address(cell)) is not None
