"""Arithmetic, which is exact, and numbers as a locale writes them."""

import copy
import decimal
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from babel import numbers
from liquid.filter import with_context

from sendy_intake.templates.language.context import Context
from sendy_intake.templates.language.values import (
    MAX_DIGITS,
    Number,
    Pointed,
    Unfit,
    as_decimal,
    as_number,
    as_text,
    as_whole,
    is_nothing,
)

MAX_PLACES = 30


def _of_one(apply: Callable[[Any], Number]) -> Callable[..., Number | None]:
    def calculate(value: object) -> Number | None:
        return None if is_nothing(value) else _like(apply(number := as_number(value)), number)

    return calculate


def _of_two(apply: Callable[[Any, Any], Number]) -> Callable[..., Number | None]:
    def calculate(value: object, other: object) -> Number | None:
        given = [as_number(each) for each in (value, other) if not is_nothing(each)]
        try:
            return _like(apply(*given), *given) if len(given) == 2 else None
        except ZeroDivisionError:
            raise Unfit(other, "and nothing can be divided by zero") from None

    return calculate


def _like(result: Number, *operands: Number) -> Number:
    pointed = isinstance(result, Fraction) and any(isinstance(each, Pointed) for each in operands)
    return Pointed(result) if pointed else result


def total(values: list[Any]) -> Number:
    given = [as_number(each) for each in values if not is_nothing(each)]
    return _like(sum(given), *given)


def plus(value: object, other: object) -> Number | None:
    return None if is_nothing(value) and is_nothing(other) else total([value, other])


def minus(value: object, other: object) -> Number | None:
    return plus(value, _of_one(operator.neg)(other))


def _divide(number: Number, divisor: Number) -> Number:
    return number // divisor if isinstance(number, int) and isinstance(divisor, int) else Fraction(number) / divisor


def at_least(value: object, least: object) -> Number | None:
    return max((as_number(each) for each in (value, least) if not is_nothing(each)), default=None)


def at_most(value: object, most: object) -> Number | None:
    return None if is_nothing(value) else min(as_number(each) for each in (value, most) if not is_nothing(each))


def round_(value: object, places: object = None) -> Number | None:
    digits = 0 if is_nothing(places) else max(-MAX_PLACES, min(int(as_number(places)), MAX_PLACES))
    return _of_one(lambda number: _rounded(number, digits))(value)


def _rounded(number: Number, places: int) -> Number:
    """Halves go away from zero."""
    unit = Fraction(10 ** max(-places, 0), 10 ** max(places, 0))
    result = math.floor(abs(Fraction(number)) / unit + Fraction(1, 2)) * unit * (-1 if number < 0 else 1)
    return result if places > 0 and isinstance(number, Fraction) else int(result)


@with_context
def money(value: object, currency: object, *, context: Context) -> str | None:
    if is_nothing(value):
        return None
    if not numbers.is_currency(code := as_text(currency).strip().upper()):
        raise Unfit(currency, "which is not a currency's code such as EUR")
    amount = as_decimal(_rounded(as_number(value), numbers.get_currency_precision(code)))
    with decimal.localcontext(prec=20 * MAX_DIGITS):
        return numbers.format_currency(amount, code, locale=context.locale)


@with_context
def number(value: object, places: object = None, *, context: Context) -> str | None:
    if is_nothing(value):
        return None
    amount, pattern = as_number(value), copy.copy(context.locale.decimal_formats[None])
    if not is_nothing(places):
        if not 0 <= (digits := as_whole(places)) <= MAX_PLACES:
            raise Unfit(places, f"but a number can have 0 to {MAX_PLACES} decimal places")
        amount, pattern.frac_prec = _rounded(amount, digits), (digits, digits)
    with decimal.localcontext(prec=20 * MAX_DIGITS):
        return numbers.format_decimal(as_decimal(amount), pattern, context.locale, decimal_quantization=False)


FILTERS: dict[str, Callable[..., object]] = {
    "abs": _of_one(abs),
    "at_least": at_least,
    "at_most": at_most,
    "ceil": _of_one(math.ceil),
    "divided_by": _of_two(_divide),
    "floor": _of_one(math.floor),
    "minus": minus,
    "modulo": _of_two(operator.mod),
    "money": money,
    "number": number,
    "plus": plus,
    "round": round_,
    "times": _of_two(operator.mul),
}
