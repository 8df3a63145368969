"""Expressions that follow Sendy's rules for values, and name the variable that is at fault."""

import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from liquid import Expression, RenderContext, Token, Undefined
from liquid.builtin.expressions import FilteredExpression, LoopExpression, Path, StringLiteral, logical
from liquid.builtin.expressions.primitive import FloatLiteral, Literal, RangeLiteral
from liquid.exceptions import LiquidError, LiquidTypeError

from sendy_common.fields import quoted
from sendy_intake.templates.language.text import HTML, Text
from sendy_intake.templates.language.values import (
    Pointed,
    Unfit,
    as_number,
    as_text,
    as_whole,
    comparable,
    equal,
    is_nothing,
    is_number,
    is_true,
    present,
)

_Sources = Iterable[tuple[Expression, object]]  # each with its value


def _refusal(unfit: Unfit, user: str, token: Token, sources: _Sources, origin: Expression) -> LiquidError:
    """`origin` is named for a value that is none of the sources', such as an item of a list."""
    source = next((each for each, value in sources if value is unfit.value), None)
    if isinstance(source, Path):
        subject = f"the variable `{str(source)[:100]}`"
    else:
        subject = f"a value from `{str(origin)[:100]}`" if source is None and isinstance(origin, Path) else "a value"
    return LiquidTypeError(f"{user}{subject} is {_described(unfit.value)}, {unfit.fault}", token=token)


def _described(value: Any) -> str:
    if isinstance(value, str):
        return quoted(str(value[:100]))
    if is_number(value):
        return as_text(value) if max(abs(value.numerator), value.denominator) < 10**40 else "a number"
    if isinstance(value, bool) or is_nothing(value):
        return as_text(value) or "null"
    return "a list" if isinstance(value, list | tuple | range) else "an object"


class Converted(Expression):
    """Another expression's value, as a tag needs it."""

    def __init__(self, inner: Expression, convert: Callable[[Any], object]) -> None:
        super().__init__(inner.token)
        self.inner = adapted(inner)
        self._convert = convert

    def __str__(self) -> str:
        return str(self.inner)

    def evaluate(self, context: RenderContext) -> object:
        value = present(self.inner.evaluate(context))
        try:
            return self._convert(value)
        except Unfit as unfit:
            source = self.inner.left if isinstance(self.inner, FilteredExpression) else self.inner
            raise _refusal(unfit, "", self.token, [(source, value)], source) from None

    def children(self) -> list[Expression]:
        return [self.inner]


class _Filtered(FilteredExpression):
    def evaluate(self, context: RenderContext) -> object:
        value = first = self.left.evaluate(context)
        for step in self.filters or ():
            apply = context.filter(step.name, step.token)
            arguments, named = step.evaluate_args(context)
            if step.name != "default":
                for each in (value, *arguments, *named.values()):
                    present(each)
            try:
                value = apply(value, *arguments, **named)
            except Unfit as unfit:
                sources = [(self.left, first), *((each, each.evaluate(context)) for each in step.children())]
                raise _refusal(unfit, f"in `{step.name}`, ", step.token, sources, self.left) from None
            except (TypeError, LiquidError):
                raise LiquidTypeError(_misuse(step.name, apply, arguments), token=step.token) from None
        return value


def _misuse(name: str, apply: Callable[..., object], arguments: list[object]) -> str:
    _, *taken = (each for each in inspect.signature(apply).parameters.values() if each.kind != each.KEYWORD_ONLY)
    if len(arguments) < sum(each.default is each.empty for each in taken):
        example = {"money": ', as in `money: "EUR"`', "date": ', as in `date: "%-d %B %Y"`'}.get(name, "")
        return f"the filter `{name}` lacks an argument{example}"
    return f"the filter `{name}` " + (
        "has too many arguments" if arguments[len(taken) :] else "cannot take these values"
    )


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def test(left: Any, right: Any) -> bool:
        if any(is_nothing(each) or isinstance(each, Undefined | bool) for each in (left, right)):
            return False
        return compare(*comparable([left, right]))

    return test


def _contains(whole: Any, part: Any) -> bool:
    if not (is_true(whole) and is_true(part)):
        return False
    if isinstance(whole, str):
        return as_text(part) in whole
    if not isinstance(whole, list | tuple | range | dict):
        raise Unfit(whole, "which is neither text nor a list, as `contains` needs")
    return any(equal(each, part) for each in whole)


_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    logical.LtExpression: _ordering(operator.lt),
    logical.LeExpression: _ordering(operator.le),
    logical.GtExpression: _ordering(operator.gt),
    logical.GeExpression: _ordering(operator.ge),
}
_TESTS: dict[type, Callable[[Any, Any], bool]] = {
    logical.EqExpression: equal,
    logical.NeExpression: lambda left, right: not equal(left, right),
    logical.ContainsExpression: _contains,
    **_ORDERINGS,
}


class Comparison(Expression):
    def __init__(self, parsed: Any) -> None:
        super().__init__(parsed.token)
        self._test = _TESTS[type(parsed)]
        self.is_ordering = type(parsed) in _ORDERINGS
        self._sides = [adapted(parsed.left), adapted(parsed.right)]

    def evaluate(self, context: RenderContext) -> bool:
        values = [side.evaluate(context) for side in self._sides]
        try:
            return self._test(*values)
        except Unfit as unfit:
            sources = zip(self._sides, values, strict=True)
            raise _refusal(unfit, "in a comparison, ", self.token, sources, self) from None

    def children(self) -> list[Expression]:
        return self._sides


class When(Expression):
    """For each value of a `when`, whether it is that of the `case`."""

    def __init__(self, case: Expression, parsed: Expression) -> None:
        super().__init__(parsed.token)
        self._case = case
        self._choices = list(map(adapted, parsed.children()))

    def evaluate(self, context: RenderContext) -> list[bool]:
        value = self._case.evaluate(context)
        return [equal(value, choice.evaluate(context)) for choice in self._choices]

    def children(self) -> list[Expression]:
        return self._choices


class _Loop(LoopExpression):
    """The library's takes `limit: 0` for no limit, and refuses `null`."""

    def evaluate(self, context: RenderContext) -> tuple[Iterator[object], int]:
        items = present(self.iterable.evaluate(context))
        if isinstance(items, dict):
            items = list(items.items())
        elif not isinstance(items, list | tuple | range):
            items = [items] if isinstance(items, str) and items else []
        name = f"{self.identifier}-{self.iterable}"
        offset: Any = self.offset and self.offset.evaluate(context)
        limit: Any = self.limit and self.limit.evaluate(context)
        start = context.stopindex(name) if offset == "continue" else max(offset or 0, 0)
        chosen = items[start : None if limit is None else start + max(limit, 0)]
        context.raise_for_loop_limit(sum(1 for _ in islice(chosen, (context.env.loop_iteration_limit or 0) + 1)))
        context.stopindex(name, start + len(chosen))
        return reversed(chosen) if self.reversed else iter(chosen), len(chosen)


def _count(parsed: Expression | None) -> Expression | None:
    if parsed is None or (isinstance(parsed, StringLiteral) and parsed.value == "continue"):
        return parsed
    return Converted(parsed, lambda value: None if is_nothing(value) else as_whole(value))


def _bound(parsed: Expression) -> Expression:
    return Converted(parsed, lambda value: 0 if is_nothing(value) else int(as_number(value)))


def adapted(parsed: Any) -> Any:
    """Sendy's form of an expression that the library has parsed."""
    match parsed:
        case StringLiteral():
            parsed.value = Text(parsed.value, HTML)
        case FloatLiteral():
            return Literal(parsed.token, Pointed(parsed.token.value))
        case RangeLiteral():
            parsed.start, parsed.stop = _bound(parsed.start), _bound(parsed.stop)
        case FilteredExpression():
            for argument in (each for step in parsed.filters or () for each in step.args):
                argument.value = adapted(argument.value)
            return _Filtered(parsed.token, adapted(parsed.left), parsed.filters)
        case LoopExpression():
            counts = {name: _count(getattr(parsed, name)) for name in ("limit", "offset")}
            counts["cols"] = parsed.cols and _bound(parsed.cols)
            return _Loop(parsed.token, parsed.identifier, adapted(parsed.iterable), reversed_=parsed.reversed, **counts)
        case logical.BooleanExpression():
            parsed.expression = adapted(parsed.expression)
        case logical.LogicalAndExpression() | logical.LogicalOrExpression():
            parsed.left, parsed.right = adapted(parsed.left), adapted(parsed.right)
        case _ if type(parsed) in _TESTS:
            return Comparison(parsed)
    return parsed
