"""Liquid as Sendy speaks it. Only a worker may run this: the library's own limits miss many ways to run away."""

import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import takewhile
from typing import Any

import msgspec
from cachetools import LRUCache, cached
from liquid import BoundTemplate, Environment, FalsyStrictUndefined, Token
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

from sendy_common.fields import locales
from sendy_intake.templates.language import dates, list_filters, number_filters, text_filters
from sendy_intake.templates.language.context import MAX_PART_BYTES, Context, Output
from sendy_intake.templates.language.tags import AdaptedTag, is_in
from sendy_intake.templates.language.text import Text
from sendy_intake.templates.tasks import Layer

MAX_LOOP_TURNS = 100_000
MAX_ASSIGNED_BYTES = 8 * 1024 * 1024
MAX_NESTING = 25
PARSED_CACHE_BYTES = 32 * 1024 * 1024
_PARSED_BYTES_FOR_EACH_CHARACTER = 150  # inside a tag

_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_TOO_DEEP = f"blocks are nested over {MAX_NESTING} deep"
_TOO_LONG = f"the output is over {MAX_PART_BYTES // 2**20} MB"
_LIMITS: dict[type[BaseException], str] = {
    LoopIterationLimitError: f"a loop, with those around it, has over {MAX_LOOP_TURNS:,} turns",
    OutputStreamLimitError: _TOO_LONG,
    LocalNamespaceLimitError: f"the values that it assigns are over {MAX_ASSIGNED_BYTES // 2**20} MB",
    BlockNestingError: _TOO_DEEP,
    ContextDepthError: _TOO_DEEP,
    RecursionError: "an expression or a value is nested too deeply",
    MemoryError: "it needs too much memory",
}
# The library's words for the parts of a template, and plainer ones.
_PLAINER = {
    "a primitive expression": "a value or a variable",
    "a path with multiple segments": "a name with a dot",
    "end of expression": "nothing more",
    "an identifier": "a name",
    r"found (\w+Literal|Nil|Blank|Empty)": "found a value",
}
_VARIABLES = msgspec.json.Decoder(dict[str, Any], float_hook=Fraction)


class TemplateError(Exception):
    """A fault of a template or its variables, in words for the caller."""

    def __init__(self, message: str, field: str = "template") -> None:
        super().__init__(message)
        self.field = field


class _Template(BoundTemplate):
    def make_partial_namespace(self, partial: bool, render_args: Mapping[str, object]) -> Mapping[str, object]:
        return render_args  # the library would hide a caller's variable named `partial`


class _Liquid(Environment):
    """The library's own escaping is off, since it escapes in the middle of a chain of filters."""

    template_class = _Template
    loop_iteration_limit = MAX_LOOP_TURNS
    local_namespace_limit = MAX_ASSIGNED_BYTES
    block_nesting_limit = MAX_NESTING

    def setup_tags_and_filters(self, *, extra: bool = False) -> None:
        super().setup_tags_and_filters(extra=extra)
        self.filters |= text_filters.FILTERS | number_filters.FILTERS | list_filters.FILTERS | {"date": dates.date_}
        self.tags |= {name: AdaptedTag(self, tag) for name, tag in self.tags.items()}


# A missing variable may be tested with `if` or given a `default`. Any other use is an error.
_LIQUID = _Liquid(undefined=FalsyStrictUndefined)


def read_variables(variables_json: bytes) -> dict[str, Any]:
    try:
        return _VARIABLES.decode(variables_json)
    except msgspec.ValidationError:
        raise TemplateError("A number in `variables` has too many digits.") from None


def check(field: str, source: str) -> set[str]:
    """Returns the variables that it uses, each as far as its path is plain names."""
    try:
        analysis = parse(source).analyze(include_partials=False)
        for name, spans in analysis.filters.items():
            if name not in _LIQUID.filters:
                raise LiquidSyntaxError(f"there is no filter `{name}`", token=Token("", name, spans[0].index, source))
    except Exception as error:
        raise TemplateError(f"`{field}` has a syntax error{_line(error, source)}: {_cause(error)}.", field) from None
    paths = (variable.segments for uses in analysis.globals.values() for variable in uses)
    return {".".join(map(str, (root, *takewhile(_is_member, rest)))) for root, *rest in paths if isinstance(root, str)}


def parse(source: str) -> BoundTemplate:
    return _parsed(source)[0]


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
            content = _render(layout, part, variables | {"content": content})
    finished = content.as_html() if part == "html" else str(content)
    if len(finished.encode()) > MAX_PART_BYTES:
        raise TemplateError(f"The template `{template.name}` fails in its `{part}`: {_TOO_LONG}.")
    return finished


def _render(layer: Layer, part: str, variables: dict[str, Any]) -> Text:
    source, output = getattr(layer, part), Output()
    try:
        template = parse(source)
        template.render_with_context(
            Context(template, variables, locales.formats(layer.locale), part == "html"), output
        )
        return output.getvalue()
    except Exception as error:
        place = f"The template `{layer.name}` fails in its `{part}`{_line(error, source)}"
        raise TemplateError(f"{place}: {_cause(error)}.") from None


@cached(LRUCache(PARSED_CACHE_BYTES, getsizeof=lambda entry: entry[1]))
def _parsed(source: str) -> tuple[BoundTemplate, int]:
    """With a guess at the memory that it takes."""
    template = _LIQUID.from_string(source)
    in_tags = sum(len(tag[0]) + 3 for tag in _TAG.finditer(source))
    return template, 8 * len(source) + (in_tags + 10) * _PARSED_BYTES_FOR_EACH_CHARACTER


def _line(error: Exception, source: str) -> str:
    token = error.token if isinstance(error, LiquidError) else None
    if not token or not is_in(token, source):
        return ""
    number = source.count("\n", 0, token.start_index) + 1
    return f" on line {number}"


def _cause(error: BaseException) -> str:
    if limit := _LIMITS.get(type(error)) or _LIMITS.get(type(error.__cause__ or error)):
        return limit
    if not isinstance(error, LiquidError):
        return "a value is too large, or of the wrong kind"
    words = " ".join(str(error.message)[:400].split())
    if isinstance(error, LiquidSyntaxError):
        for theirs, ours in _PLAINER.items():
            words = re.sub(theirs, ours, words)
        return words[:150]
    if not isinstance(error, UndefinedError):
        return words
    name = words.removesuffix(" is undefined").strip("'")[:100]
    if name == "unsubscribe_url":
        return "the variable `unsubscribe_url` is missing. Sendy gives it only to a bulk email with one recipient"
    if words == "index out of range" and error.token:
        return f"the variable `{error.token.value[:100]}` lacks the item that is asked for"
    return f"the variable `{name}` is missing. Give it in `variables`"
