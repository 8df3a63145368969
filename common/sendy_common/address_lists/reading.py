"""Reads a list of addresses as other providers and spreadsheets save it.

This finds the addresses and their lines. Whether an address is valid is for the API to say.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sendy_common.address_lists.entries import AddressList, BadRow, UnreadableList, bare_address, is_address
from sendy_common.address_lists.from_json import read_json
from sendy_common.address_lists.reasons import plain

SEPARATORS = ",;\t|"
SAMPLE_LINES = 100  # the headings, or else the first address, must come this early

# Names are as `plain` leaves them. The best comes first: beside "Email", "Address" is a street.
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

_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["{\[\]])')


class _Row(NamedTuple):
    line: int
    cells: list[str]
    last_line: int


class _Layout(NamedTuple):
    separator: str
    column: int
    first_line: int  # of the headings, or without them of the first entry
    headings: list[str]


def decoded(content: bytes) -> str:
    """By its byte-order mark, or else as UTF-8, or else as Excel's plain CSV."""
    from bs4 import UnicodeDammit  # here, since every command imports this module

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_list(text: str, heading: str | None = None) -> AddressList:
    if "\0" in text:
        raise UnreadableList("The file is not plain text. Save it as CSV in UTF-8, or give its --encoding.")
    text = text.replace("\ufeff", "")
    wanted = [plain(heading)] if heading else ADDRESS_HEADINGS
    if _LIKE_JSON.match(text):
        return read_json(text, wanted)
    lines = io.StringIO(text, newline=None).readlines()
    if text.startswith(("```", "//", "#")) and _LIKE_JSON.match("".join(lines[1:3])):
        raise UnreadableList("JSON begins on line 2. Remove whatever stands before and after it.")
    samples = {separator: list(_rows(lines[:SAMPLE_LINES], separator)) for separator in SEPARATORS}
    layout = _by_headings(samples, wanted)
    if heading and not layout:
        raise UnreadableList(f"No column has the heading {heading!r}.")
    return _read_table(lines, layout or _by_content(samples))


def _read_table(lines: list[str], layout: _Layout) -> AddressList:
    found = AddressList()
    unread: dict[int, int] = {}  # other columns that hold addresses, each with the first such line
    for line, cells, last_line in _rows(lines, layout.separator, check_quotes=True):
        address = _address_in(cells, layout)
        addresses = {at: bare_address(cell) for at, cell in enumerate(cells) if "@" in cell and is_address(cell)}
        others = [column for column, each in addresses.items() if each != address]
        if line < layout.first_line and (is_address(address) or (others and not layout.headings)):
            message = "It is above the headings. Move it below them." if layout.headings else _no_address(layout)
            found.bad_rows.append(BadRow(line, message))
        elif line < layout.first_line:
            found.title_lines += 1
        elif "@" not in address and [*map(plain, cells)] == layout.headings:
            pass  # also where two exports were joined
        elif not address:
            found.bad_rows.append(BadRow(line, _no_address(layout)))
        elif others and others[-1] >= len(layout.headings):
            found.bad_rows.append(BadRow(line, "There are several addresses. Put each on a line of its own."))
        else:
            found.add(line, address, layout.headings, cells)
            for column in others:
                unread.setdefault(column, line)
        if last_line > line:
            found.bad_rows += _swallowed(line, lines[line - 1 : last_line], address, layout)
    found.notes += (
        f"Column {column + 1} holds addresses too, as on line {line}. They are not imported."
        for column, line in unread.items()
    )
    return found


def _no_address(layout: _Layout) -> str:
    return f"There is no address in column {layout.column + 1}."


def _address_in(cells: list[str], layout: _Layout) -> str:
    return bare_address(cells[layout.column]) if layout.column < len(cells) else ""


def _swallowed(start: int, lines: list[str], address: str, layout: _Layout) -> Iterator[BadRow]:
    """Two stray quotes make good CSV, with the rows between them inside one cell."""
    for line, text in enumerate(lines, start):
        cells = [cell.strip() for cell in text.replace('"', "").split(layout.separator)]
        in_place = cells[layout.column :] if layout.column else cells[:1]  # text before it may hold separators
        if any(is_address(cell) and bare_address(cell) != address for cell in in_place):
            yield BadRow(line, f"Its address is inside a quote that line {start} opens. Close that quote.")


def _rows(lines: list[str], separator: str, *, check_quotes: bool = False) -> Iterator[_Row]:
    """The rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            if check_quotes and reader.line_num > start + 1:
                # A cell may hold line breaks, but a stray quote would swallow the rows below it unseen.
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(start + 1, stripped, reader.line_num)
            start = reader.line_num
    except csv.Error:
        raise UnreadableList(f"Line {start + 1} has a quote that is not closed, or is far too long.") from None


def _by_headings(samples: dict[str, list[_Row]], wanted: Sequence[str]) -> _Layout | None:
    """A title may read like a heading, so the row with most addresses below wins, then the nearest and widest."""
    candidates = []
    for separator, rows in samples.items():
        for position, (line, cells, _) in enumerate(rows):
            names = [*map(plain, cells)]
            column = next((names.index(name) for name in wanted if name in names), None)
            if column is None or any("@" in cell for cell in cells):
                continue
            below = ("".join(row.cells[column : column + 1]) for row in rows[position + 1 :])
            hits = [distance for distance, cell in enumerate(below) if is_address(cell)]
            candidates.append(((-len(hits), hits[:1], -len(names)), _Layout(separator, column, line, names)))
    if not candidates:
        return None
    best = min(candidates, key=lambda candidate: candidate[0])[1]
    if best.headings.count(best.headings[best.column]) > 1:
        raise UnreadableList(f"Line {best.first_line} has the heading of the addresses twice. Rename one.")
    return best


def _by_content(samples: dict[str, list[_Row]]) -> _Layout:
    counts = {
        separator: Counter(index for row in rows for index, cell in enumerate(row.cells) if is_address(cell))
        for separator, rows in samples.items()
    }
    separator = max(counts, key=lambda each: max(counts[each].values(), default=0))
    if not counts[separator]:
        raise UnreadableList(f"No column holds addresses in the first {SAMPLE_LINES} lines.")
    (column, most), *others = counts[separator].most_common(2)
    if others and others[0][1] * 2 > most:
        raise UnreadableList("Several columns hold addresses. Give the heading of the right one with --column.")
    first_line = next(line for line, cells, _ in samples[separator] if "@" in "".join(cells[column : column + 1]))
    return _Layout(separator, column, first_line, [])
