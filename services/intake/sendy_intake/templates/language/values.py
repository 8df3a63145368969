"""What a value counts as: text, a number or a list. Whole numbers are `int`, and the rest are exact fractions."""

import json
import re
from datetime import date
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from liquid import Undefined
from liquid.builtin.expressions.primitive import Blank, Empty
from liquid.exceptions import UndefinedError
from liquid.filter import flatten

from sendy_intake.templates.language.text import Text, concatenated

MAX_DIGITS = 200
ENDLESS_DIGITS = 16  # shown of a number such as a third

Number = int | Fraction

_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+(\.[0-9]+)?|(\.[0-9]+))")


class Pointed(Fraction):
    """Comes from a fraction that the template itself has. As in Shopify's Liquid, a whole one prints as `5.0`."""


class Unfit(Exception):
    """A value that a filter or an operator cannot take. `fault` goes on from "… is 'abc', "."""

    def __init__(self, value: object, fault: str) -> None:
        self.value = value
        self.fault = fault


def present(value: Any) -> Any:
    if isinstance(value, Undefined):
        raise UndefinedError(value.hint or f"{value.name} is undefined", token=value.token)
    return value


def is_nothing(value: object) -> bool:
    return value is None or isinstance(value, Blank | Empty)


def is_number(value: object) -> bool:
    return isinstance(value, int | Fraction) and not isinstance(value, bool)


def is_true(value: object) -> bool:
    return not (value is None or value is False or isinstance(value, Undefined))


def plain_number(value: Any) -> Number | None:
    """None unless it is a number, or text that can be read in only one way."""
    if not isinstance(value, str):
        return value if is_number(value) else None
    if len(value) > MAX_DIGITS or not (match := _PLAIN_NUMBER.fullmatch(value.strip())):
        return None
    if not match.lastindex:
        return int(match[0])
    return (Pointed if isinstance(value, Text) and value.is_literal else Fraction)(match[0])


def as_number(value: object) -> Number:
    if (number := plain_number(value)) is None:
        raise Unfit(value, "which is not a number such as 1299.50")
    return number


def as_whole(value: object) -> int:
    if (number := plain_number(value)) is None or number.denominator != 1:
        raise Unfit(value, "which is not a whole number")
    return int(number)


def as_decimal(number: Number) -> Decimal:
    if max(abs(number.numerator), number.denominator).bit_length() > 16 * MAX_DIGITS:
        raise Unfit(number, "with too many digits to show")
    # Only a denominator of twos and fives gives a decimal that ends.
    ends = not 10 ** number.denominator.bit_length() % number.denominator
    digits = 20 * MAX_DIGITS if ends else max(ENDLESS_DIGITS, len(str(abs(int(number)))) + 2)
    return Context(digits).divide(number.numerator, number.denominator)


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return flatten(value)
    return [] if is_nothing(value) else [value]


def as_text(value: Any) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, list | tuple):
        return concatenated(map(as_text, value))
    return Text(_printed(present(value)))


def _printed(value: Any) -> str:
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    if is_number(value):
        return f"{as_decimal(value):f}" + (".0" if isinstance(value, Pointed) and value.denominator == 1 else "")
    if isinstance(value, bool | dict):
        return json.dumps(value, ensure_ascii=False, default=float)
    if isinstance(value, range):
        return f"{value.start}..{value.stop - 1}"
    return str(value) if isinstance(value, date) else ""


def equal(left: Any, right: Any) -> bool:
    left, right = (None if isinstance(each, Undefined) else each for each in (left, right))
    if isinstance(right, Blank | Empty):
        left, right = right, left
    if isinstance(left, Blank) and not is_true(right):
        return True
    if isinstance(left, bool) or isinstance(right, bool):
        return left is right
    if is_number(right):
        left, right = right, left
    # A variable's "59.90" is a price. Quotes in the template itself ask for text.
    if is_number(left) and not (isinstance(right, Text) and right.is_literal):
        return bool(left == plain_number(right))
    return bool(left == right)


def comparable(values: list[Any]) -> list[Any]:
    """The values as they are ordered: as numbers if any is one or all read as one, and otherwise as text."""
    if any(map(is_number, values)) or all(plain_number(each) is not None for each in values):
        return list(map(as_number, values))
    for each in values:
        if not isinstance(each, str):
            raise Unfit(each, "which has no order")
    return values
