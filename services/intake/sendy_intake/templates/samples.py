"""Sample variables for a preview. Each has the shape that the template's use of it calls for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from liquid import Node, RenderContext
from liquid.builtin import expressions
from liquid.builtin.expressions import filtered, primitive
from liquid.expression import Expression

from sendy_intake.templates import dialect
from sendy_intake.templates.language.expressions import Comparison, Converted

ITEM = "[]"  # in a path: any item of a list
MAX_PATH_STEPS = 8  # protobuf takes only so many levels

_ARITHMETIC = {"plus", "minus", "times", "divided_by", "modulo", "at_least", "at_most"}
_ON_NUMBERS = _ARITHMETIC | {"abs", "ceil", "floor", "round", "money", "number"}
_BY_MEMBER = {"map": "text", "where": "text", "sort": "text", "sort_natural": "text", "sum": "number"}
_ON_LISTS = {*_BY_MEMBER, "join", "first", "last", "reverse", "uniq", "compact", "concat"}
_KEEP_ITEMS = {"where", "sort", "sort_natural", "reverse", "uniq", "compact", "default"}
_VALUES = {"number": 2, "date": "2030-01-31T09:30:00Z", "currency": "EUR", "zone": "UTC"}

Steps = tuple[str, ...]
Scope = dict[str, Steps]  # what each of the template's own names stands for; empty if for no variable


class Use(NamedTuple):
    path: Steps
    kind: str  # "text", or a key of `_VALUES`


def uses_of(source: str) -> Iterator[Use]:
    """For a source that has been checked."""
    template = dialect.parse(source)
    return _uses(template.nodes, RenderContext(template), {})


def _uses(nodes: Iterable[Node], context: RenderContext, scope: Scope) -> Iterator[Use]:
    for node in nodes:
        inner: Scope = dict.fromkeys(map(str, node.block_scope()), ())
        assigned: Steps = ()
        for expression in node.expressions():
            yield from _uses_in(expression, scope, "text")
            if isinstance(expression, expressions.LoopExpression):
                items = _path(expression.iterable, scope)
                inner[expression.identifier] = items and (*items, ITEM)
            elif isinstance(expression, filtered.FilteredExpression):
                is_same = all(each.name in _KEEP_ITEMS for each in expression.filters or ())
                assigned = _path(expression.left, scope) if is_same else ()
        scope.update(dict.fromkeys(map(str, node.template_scope()), assigned))
        yield from _uses(node.children(context, include_partials=False), context, scope | inner if inner else scope)


def _uses_in(expression: Expression, scope: Scope, kind: str) -> Iterator[Use]:
    if isinstance(expression, Converted):
        expression = expression.inner
    if path := _path(expression, scope):
        yield Use(path, kind)
    if isinstance(expression, expressions.LoopExpression):
        if items := _path(expression.iterable, scope):
            yield Use((*items, ITEM), "text")
    elif isinstance(expression, filtered.FilteredExpression):
        yield from _filtered(expression, scope)
    is_ordering = isinstance(expression, Comparison) and expression.is_ordering
    counts = is_ordering or isinstance(expression, primitive.RangeLiteral)
    for child in expression.children():
        is_limit = isinstance(expression, expressions.LoopExpression) and child is not expression.iterable
        yield from _uses_in(child, scope, "number" if counts or is_limit else "text")


def _filtered(expression: filtered.FilteredExpression, scope: Scope) -> Iterator[Use]:
    path = _path(expression.left, scope)
    for applied in expression.filters or ():
        name, given = applied.name, [each.value for each in applied.args]
        kinds = ["number"] if name in _ARITHMETIC else {"money": ["currency"], "date": ["text", "zone"]}.get(name, [])
        for argument, kind in zip(given, kinds, strict=False):
            yield from _uses_in(argument, scope, kind)
        if path and name in _ON_LISTS:
            member = given[0].value if given and isinstance(given[0], primitive.StringLiteral) else ""
            steps = (ITEM, member) if member and name in _BY_MEMBER else (ITEM,)
            yield Use((*path, *steps), _BY_MEMBER.get(name, "text"))
        elif path and (name in _ON_NUMBERS or name == "date"):
            yield Use(path, "date" if name == "date" else "number")
        path = path if name in _KEEP_ITEMS else ()


def _path(expression: Expression, scope: Scope) -> Steps:
    """Empty unless it names a variable that the sender gives."""
    if not isinstance(expression, expressions.Path) or not isinstance(root := expression.path[0], str):
        return ()
    steps = list(scope.get(root, (str(root),)))
    for segment in expression.path[1:] if steps else ():
        if segment == "size" or not isinstance(segment, str | int):
            break
        steps.append(ITEM if isinstance(segment, int) or segment in ("first", "last") else str(segment))
    return tuple(steps[:MAX_PATH_STEPS])


def values_for(used: Iterable[tuple[Steps, str]]) -> dict[str, Any]:
    """Text stands for itself, as `[user.name]`."""
    members = _by_first_step(used)
    return {name: _value(name, each) for name, each in members.items()}


def _by_first_step(used: Iterable[tuple[Steps, str]]) -> Mapping[str, list[Use]]:
    grouped: dict[str, list[Use]] = {}
    for path, kind in used:
        if path:
            grouped.setdefault(path[0], []).append(Use(path[1:], kind))
    return grouped


def _value(label: str, used: Sequence[Use]) -> Any:
    members = _by_first_step(used)
    if ITEM in members:
        return [_value(label, members[ITEM])]
    if members:
        return {name: _value(f"{label}.{name}", each) for name, each in members.items()}
    return next((_VALUES[use.kind] for use in used if use.kind != "text"), f"[{label}]")
