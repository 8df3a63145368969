"""Reads a suppression list as the APIs of providers return it, wherever in the JSON it is."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sendy_common.address_lists.entries import AddressList, BadRow, UnreadableList, bare_address, is_address
from sendy_common.address_lists.reasons import plain

_SPACE = re.compile(r"\s*")
_MAILGUN_PAGE_SIZE = 100


def read_json(text: str, wanted: Sequence[str]) -> AddressList:
    """`wanted` holds the names that the address may have, best first. Several pages may follow each other."""
    pages = list(_documents(text))
    found = AddressList(unit="Entry")
    try:
        items = [item for page in pages for item in _items(page, wanted)]
    except RecursionError:
        raise UnreadableList("The JSON is nested too deeply.") from None
    for number, item in enumerate(items, 1):
        named = _members(item) if isinstance(item, dict) else {wanted[0]: item}
        address = _address_in(named, wanted)
        if address:
            cells = ["" if value is None else str(value).strip() for value in named.values()]
            found.add(number, bare_address(address), list(named), cells)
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


def _members(item: dict[str, Any]) -> dict[str, Any]:
    """With those of the objects directly inside it, such as `attributes` or `contact`."""
    inner = (each for value in item.values() if isinstance(value, dict) for each in value.items())
    own = (each for each in item.items() if not isinstance(each[1], dict))
    return {plain(name): value for name, value in (*inner, *own)}


def _address_in(named: dict[str, Any], wanted: Sequence[str]) -> str:
    return next((named[name].strip() for name in wanted if isinstance(named.get(name), str)), "")


def _items(value: Any, wanted: Sequence[str], *, in_a_list: bool = False) -> list[Any]:
    if isinstance(value, list):  # of entries, or of pages, as `jq --slurp` joins them
        return [item for each in value for item in _items(each, wanted, in_a_list=True)]
    if not isinstance(value, dict):
        return [value]
    lists = dict(_lists_in(value))
    has_address = bool(_address_in(_members(value), wanted))
    # Beside an address of its own, such as whose export this is, only a list of whole entries counts.
    filled = {
        path: _items(each, wanted)
        for path, each in lists.items()
        if any(_is_entry(item, wanted, bare=not has_address) for item in each)
    }
    if not filled and (has_address or in_a_list):
        return [value]
    lists = filled or {path: each for path, each in lists.items() if each} or dict(list(lists.items())[:1])
    if len(lists) != 1:
        names = ", ".join(map(repr, list(lists or value)[:5]))
        raise UnreadableList(f"The JSON must hold one list of entries, but it holds {len(lists)}. It has {names}.")
    return next(iter(lists.values()))


def _lists_in(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, member in value.items():
        if isinstance(member, list):
            yield prefix + name, member
        elif isinstance(member, dict):
            yield from _lists_in(member, f"{prefix}{name}.")


def _is_entry(item: Any, wanted: Sequence[str], *, bare: bool) -> bool:
    """Or holds one. With `bare`, an address alone counts."""
    if isinstance(item, dict):
        inner = (each for _, items in _lists_in(item) for each in items)
        return bool(_address_in(_members(item), wanted)) or any(_is_entry(each, wanted, bare=bare) for each in inner)
    if isinstance(item, list):
        return any(_is_entry(each, wanted, bare=bare) for each in item)
    return bare and isinstance(item, str) and is_address(item.strip())


def _has_next_page(page: Any) -> bool:
    match page:
        case {"NextToken": token} | {"next_cursor": token}:
            return bool(token)
        case {"items": list(items), "paging": {"next": _}}:  # Mailgun names one even on its last page
            return len(items) >= _MAILGUN_PAGE_SIZE
    return False
