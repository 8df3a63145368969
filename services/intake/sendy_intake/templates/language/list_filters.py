"""Filters on lists, where the library's would mistake `null`, zero or a price that was sent as text."""

from collections.abc import Callable
from typing import Any

from sendy_intake.templates.language.number_filters import total
from sendy_intake.templates.language.values import (
    Unfit,
    as_list,
    as_text,
    comparable,
    equal,
    is_nothing,
    is_number,
    is_true,
)


def _member(item: Any, name: Any) -> Any:
    """As in Shopify's Liquid, text has the members that it contains, and a number has itself."""
    if isinstance(item, dict):
        return item.get(name) if isinstance(name, str) else None
    if isinstance(item, str):
        return name if isinstance(name, str) and name in item else None
    if is_number(item) and is_number(name):
        return item == name
    if item is None or name is None:
        return None
    raise Unfit(item, "which is not an object with members")


def _keyed(value: object, name: object) -> list[tuple[Any, Any]]:
    """Each item after its member of that name, or without a name after itself."""
    return [(item if name is None else _member(item, name), item) for item in as_list(value)]


def _matches(item: object, name: object, wanted: object) -> bool:
    return is_true(_member(item, name)) if wanted is None else equal(_member(item, name), wanted)


def where(value: object, name: object, wanted: object = None) -> list[Any]:
    return [item for item in as_list(value) if _matches(item, name, wanted)]


def reject(value: object, name: object, wanted: object = None) -> list[Any]:
    return [item for item in as_list(value) if item is not None and not _matches(item, name, wanted)]


def find_index(value: object, name: object, wanted: object = None) -> int | None:
    return next((at for at, item in enumerate(as_list(value)) if _matches(item, name, wanted)), None)


def find(value: object, name: object, wanted: object = None) -> object:
    return next((item for item in as_list(value) if _matches(item, name, wanted)), None)


def concat(value: object, other: object) -> list[Any]:
    if not (is_nothing(other) or isinstance(other, list | tuple | range)):
        raise Unfit(other, "which is not a list")
    return as_list(value) + (list(other) if isinstance(other, list | tuple | range) else [])


def _sorting(ranks_of: Callable[[list[Any]], list[Any]]) -> Callable[..., list[Any]]:
    def sort(value: object, name: object = None) -> list[Any]:
        pairs = _keyed(value, name)
        ranked = [(key, item) for key, item in pairs if key is not None]
        ranks = ranks_of([key for key, _ in ranked])
        order = sorted(range(len(ranked)), key=ranks.__getitem__)
        return [ranked[at][1] for at in order] + [item for key, item in pairs if key is None]

    return sort


def _ranks(keys: list[Any]) -> list[Any]:
    return keys if len(keys) < 2 or all(isinstance(key, bool) for key in keys) else comparable(keys)


def sum_(value: object, name: object = None) -> object:
    return total([key for key, _ in _keyed(value, name)])


def uniq(value: object, name: object = None) -> list[Any]:
    first: dict[object, object] = {}
    for key, item in _keyed(value, name):
        first.setdefault((isinstance(key, bool), as_text(key) if isinstance(key, dict | list) else key), item)
    return list(first.values())


def default(value: Any, fallback: object = None, *, allow_false: object = False) -> object:
    if value is False and allow_false is True:
        return value
    is_empty = not is_true(value) or is_nothing(value) or (isinstance(value, str | list | dict) and not value)
    return fallback if is_empty else value


FILTERS: dict[str, Callable[..., object]] = {
    "compact": lambda value, name=None: [item for key, item in _keyed(value, name) if key is not None],
    "concat": concat,
    "default": default,
    "find": find,
    "find_index": find_index,
    "has": lambda value, name, wanted=None: find_index(value, name, wanted) is not None,
    "map": lambda value, name: [_member(item, name) for item in as_list(value)],
    "reject": reject,
    "reverse": lambda value: as_list(value)[::-1],
    "sort": _sorting(_ranks),
    "sort_natural": _sorting(lambda keys: [as_text(key).casefold() for key in keys]),
    "sum": sum_,
    "uniq": uniq,
    "where": where,
}
