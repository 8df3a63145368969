"""Reads a suppression list as the APIs of SES, SendGrid, Mailgun and Postmark return it."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sendy_common.address_lists.entries import AddressList, BadRow, UnreadableList, bare_address
from sendy_common.address_lists.reasons import plain

_SPACE = re.compile(r"\s*")
_MAILGUN_PAGE_SIZE = 100


def read_json(text: str, wanted: Sequence[str]) -> AddressList:
    """`wanted` holds the names that the address may have, best first. Several pages may follow each other."""
    pages = list(_documents(text))
    found = AddressList(unit="Entry")
    for number, item in enumerate((item for page in pages for item in _items(page, wanted)), 1):
        members = item if isinstance(item, dict) else {wanted[0]: item}
        named = {plain(name): value for name, value in members.items()}
        address = next((named[name] for name in wanted if name in named), None)
        if isinstance(address, str) and address.strip():
            cells = ["" if value is None else str(value).strip() for value in named.values()]
            found.add(number, bare_address(address.strip()), list(named), cells)
        else:
            found.bad_rows.append(BadRow(number, "It has no address. Give the member's name with --column."))
    if _has_next_page(pages[-1]):
        found.notes.append("The file names a next page, so it may be part of the list. Import the other pages too.")
    return found


def _documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            document, at = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise UnreadableList(f"The file is not valid JSON: {error}.") from None
        yield document


def _items(page: Any, wanted: Sequence[str]) -> list[Any]:
    if isinstance(page, list):  # of entries, or of such lists, as `jq --slurp` joins them
        return [item for each in page for item in (each if isinstance(each, list) else [each])]
    if not isinstance(page, dict) or any(plain(name) in wanted and isinstance(page[name], str) for name in page):
        return [page]
    lists = {name: value for name, value in page.items() if isinstance(value, list)}
    if len(lists) != 1:
        names = ", ".join(map(repr, list(lists or page)[:5]))
        raise UnreadableList(f"The JSON must hold one list of entries, but it holds {len(lists)}. It has {names}.")
    return next(iter(lists.values()))


def _has_next_page(page: Any) -> bool:
    match page:
        case {"NextToken": token} | {"next_cursor": token}:
            return bool(token)
        case {"items": list(items), "paging": {"next": _}}:  # Mailgun names one even on its last page
            return len(items) >= _MAILGUN_PAGE_SIZE
    return False
