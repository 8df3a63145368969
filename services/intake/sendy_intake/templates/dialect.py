"""Liquid as Sendy speaks it. Only a worker may run this: the library's own limits miss many ways to run away."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from itertools import takewhile
from typing import Any

from cachetools import LRUCache, cached
from liquid import BoundTemplate, Environment, FalsyStrictUndefined, Node, Token, TokenStream, Undefined
from liquid.builtin.expressions import logical
from liquid.builtin.expressions.primitive import Blank
from liquid.exceptions import (
    BlockNestingError,
    ContextDepthError,
    LiquidError,
    LiquidSyntaxError,
    LocalNamespaceLimitError,
    LoopIterationLimitError,
    OutputStreamLimitError,
    UndefinedError,
)
from markupsafe import Markup

from sendy_intake.templates.tasks import Layer

MAX_LOOP_TURNS = 100_000
MAX_PART_BYTES = 2 * 1024 * 1024
MAX_ASSIGNED_BYTES = 8 * 1024 * 1024
MAX_NESTING = 25
PARSED_CACHE_BYTES = 32 * 1024 * 1024
_PARSED_BYTES_FOR_EACH_TAG = 1000

_TOO_DEEP = f"blocks are nested over {MAX_NESTING} deep"
_LIMITS: dict[type[BaseException], str] = {
    LoopIterationLimitError: f"a loop, with those around it, has over {MAX_LOOP_TURNS:,} turns",
    OutputStreamLimitError: f"the output is over {MAX_PART_BYTES // 2**20} MB",
    LocalNamespaceLimitError: f"the values that it assigns are over {MAX_ASSIGNED_BYTES // 2**20} MB",
    BlockNestingError: _TOO_DEEP,
    ContextDepthError: _TOO_DEEP,
    RecursionError: "an expression or a value is nested too deeply",
    MemoryError: "it needs too much memory",
}


class TemplateError(Exception):
    """A fault of a template or its variables, in words for the caller."""


class _Template(BoundTemplate):
    def make_partial_namespace(self, partial: bool, render_args: Mapping[str, object]) -> Mapping[str, object]:
        return render_args  # the library would hide a caller's variable named `partial`


class _Liquid(Environment):
    template_class = _Template
    loop_iteration_limit = MAX_LOOP_TURNS
    output_stream_limit = MAX_PART_BYTES
    local_namespace_limit = MAX_ASSIGNED_BYTES
    block_nesting_limit = MAX_NESTING

    def __init__(self, *, autoescape: bool) -> None:
        # A missing variable may be tested with `if` or given a `default`. Any other use is an error.
        super().__init__(autoescape=autoescape, undefined=FalsyStrictUndefined)
        self.filters = {name: each if name == "default" else _strict(each) for name, each in self.filters.items()}
        for name, tag in self.tags.items():
            parse = _refuse_partial if name in ("include", "render") else tag.get_node
            tag.get_node = partial(_parse_with_position, parse)  # type: ignore[method-assign]


def _strict(apply: Callable[..., object]) -> Callable[..., object]:
    """Some filters would take a missing variable for 0 or for empty text."""

    @wraps(apply)
    def strictly(*values: object, **named: object) -> object:
        for value in values:
            if isinstance(value, Undefined):
                raise UndefinedError(value.hint or f"{value.name} is undefined", token=value.token)
        return apply(*values, **named)

    return strictly


def _refuse_partial(stream: TokenStream) -> Node:
    raise LiquidSyntaxError(f"`{stream.current.value}` is not supported. Share text by a `layout`", token=None)


def _parse_with_position(parse: Callable[[TokenStream], Node], stream: TokenStream) -> Node:
    """An error at the end of the input has no position, so it gets that of the tag which was left open."""
    opening = stream.current
    try:
        return parse(stream)
    except LiquidError as error:
        if not _is_in(error.token, opening.source):
            error.token = opening
        raise


def _equal(library_equal: Callable[[object, object], bool], left: object, right: object) -> bool:
    """As in Shopify's Liquid, what is null or missing is `blank`. The library has no setting for it."""
    if isinstance(left, Blank):
        left, right = right, left
    return (isinstance(right, Blank) and (left is None or isinstance(left, Undefined))) or library_equal(left, right)


logical._eq = partial(_equal, logical._eq)
_ESCAPING, _PLAIN = _Liquid(autoescape=True), _Liquid(autoescape=False)


def check(field: str, source: str) -> set[str]:
    """Returns the variables that it uses, each as far as its path is plain names."""
    try:
        template, _ = _parsed(source, field.endswith("html"))
        analysis = template.analyze(include_partials=False)
        for name, spans in analysis.filters.items():
            if name not in _PLAIN.filters:
                raise LiquidSyntaxError(f"there is no filter `{name}`", token=Token("", name, spans[0].index, source))
    except Exception as error:
        raise TemplateError(f"`{field}` has a syntax error{_line(error, source)}: {_cause(error)}.") from None
    paths = (variable.segments for uses in analysis.globals.values() for variable in uses)
    return {".".join(map(str, (root, *takewhile(_is_member, rest)))) for root, *rest in paths if isinstance(root, str)}


def parse(source: str) -> BoundTemplate:
    return _parsed(source, False)[0]


def _is_member(segment: object) -> bool:
    return isinstance(segment, str) and segment not in ("size", "first", "last")


def render(layers: list[Layer], part: str, variables: dict[str, Any]) -> str:
    """One part of a template, inside each layout that has that part."""
    template, *layouts = layers
    if not getattr(template, part):
        return ""
    content = _render(template, part, variables)
    for layout in layouts:
        if part != "subject" and getattr(layout, part):
            content = _render(layout, part, variables | {"content": Markup(content) if part == "html" else content})
    return content


def _render(layer: Layer, part: str, variables: dict[str, Any]) -> str:
    source = getattr(layer, part)
    try:
        template, _ = _parsed(source, part == "html")
        return template.render(variables)
    except Exception as error:
        place = f"The template `{layer.name}` fails in its `{part}`{_line(error, source)}"
        raise TemplateError(f"{place}: {_cause(error)}.") from None


@cached(LRUCache(PARSED_CACHE_BYTES, getsizeof=lambda entry: entry[1]))
def _parsed(source: str, is_html: bool) -> tuple[BoundTemplate, int]:
    """With a guess at the memory that it takes."""
    template = (_ESCAPING if is_html else _PLAIN).from_string(source)
    tags = sum(map(source.count, ("{{", "{%", "|", "\n")))  # in a `liquid` tag, each line is one
    return template, 4 * len(source) + (tags + 1) * _PARSED_BYTES_FOR_EACH_TAG


def _is_in(token: Token | None, source: str) -> bool:
    return token is not None and token.start_index >= 0 and token.source == source


def _line(error: Exception, source: str) -> str:
    token = error.token if isinstance(error, LiquidError) else None
    if not token or not _is_in(token, source):
        return ""
    number = source.count("\n", 0, token.start_index) + 1
    return f" on line {number}"


def _cause(error: BaseException) -> str:
    if limit := _LIMITS.get(type(error)) or _LIMITS.get(type(error.__cause__ or error)):
        return limit
    words = " ".join(str(error.message if isinstance(error, LiquidError) else error)[:100].split())
    if not isinstance(error, UndefinedError):
        return words or "a filter cannot take these values"
    name = words.removesuffix(" is undefined").strip("'")
    if name == "unsubscribe_url":
        return "the variable `unsubscribe_url` is missing. Sendy gives it only to a bulk email with one recipient"
    if words == "index out of range" and error.token:
        return f"the variable `{error.token.value[:100]}` lacks the item that is asked for"
    return f"the variable `{name}` is missing. Give it in `variables`"
