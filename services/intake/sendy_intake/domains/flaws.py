"""How a record that receivers cannot use is reported."""

from collections.abc import Sequence

from sendy_common.fields import quoted

_MOST_SHOWN = 3


class Flaw(Exception):
    """Its text says what was seen and what is wrong."""


class Missing(Flaw):
    """There is no such record at all."""


def seen(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _MOST_SHOWN} more" if len(texts) > _MOST_SHOWN else ""
    return ", ".join(map(quoted, texts[:_MOST_SHOWN])) + more


def only_one(kind: str, place: str, texts: Sequence[str]) -> str:
    if not texts:
        raise Missing(f"There is no {kind} record at {place}.")
    if len(texts) > 1:
        raise Flaw(f"There are {len(texts)} {kind} records at {place}, and receivers need exactly one: {seen(texts)}.")
    return texts[0]
