"""Filters on text. The library's would lose the marks that say which characters are HTML."""

import base64
import html
import re
from collections.abc import Callable
from html.entities import html5
from urllib.parse import quote_plus, unquote_plus

from liquid.builtin.filters.extra import escapejs as escaped_for_script
from liquid.filter import with_context

from sendy_intake.templates.language.context import Context
from sendy_intake.templates.language.text import GIVEN, HTML, SEALED, Text, concatenated, spans
from sendy_intake.templates.language.values import Unfit, as_list, as_text, as_whole, is_nothing

_LINE_END = r"\r?\n"
_TAG = r"(?is)<script\b.*?</script\s*>|<style\b.*?</style\s*>|<!--.*?-->|<[a-z/!?][^>]*>"
# Only with its semicolon, or `&copy=1` in a link would become `©=1`.
_ENTITY = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]*;)")
_ELLIPSIS, _SPACE, _BREAK = Text("...", HTML), Text(" ", HTML), Text("<br />\n", HTML)


def _joined(values: list[object], between: object = None) -> Text:
    """What is joined to a tag is the tag's content, so a later `safe` must not make it HTML."""
    pieces, separator = list(map(as_text, values)), as_text(between)
    text = concatenated(pieces, separator)
    return text.sealed() if text.has_tag else text


def _replacing(pattern: str, new: Text | None = None) -> Callable[[object], Text]:
    return lambda value: concatenated((text := as_text(value)).around(spans(pattern, text)), new)


def capitalize(value: object) -> Text:
    text = as_text(value)
    return concatenated([text[:1].mapped(str.capitalize), text[1:].mapped(str.lower)])


def lstrip(value: object) -> Text:
    text = as_text(value)
    return text[len(text) - len(text.lstrip()) :]


def rstrip(value: object) -> Text:
    text = as_text(value)
    return text[: len(text.rstrip())]


def replace(value: object, old: object, new: object = None) -> Text:
    text = as_text(value)
    return concatenated(text.around(spans(re.escape(as_text(old)), text)), as_text(new))


def replace_first(value: object, old: object, new: object = None) -> Text:
    return _replace_one(str.find, as_text(value), as_text(old), as_text(new))


def replace_last(value: object, old: object, new: object) -> Text:
    return _replace_one(str.rfind, as_text(value), as_text(old), as_text(new))


def _replace_one(find: Callable[[str, str], int], text: Text, old: Text, new: Text) -> Text:
    at = find(text, old)
    return text if at < 0 else concatenated(text.around([(at, at + len(old))]), new)


def slice_(value: object, start: object, length: object = None) -> object:
    whole = value if isinstance(value, list | tuple | range) else as_text(value)
    first = 0 if is_nothing(start) else as_whole(start)
    first += len(whole) if first < 0 else 0
    count = 1 if is_nothing(length) else as_whole(length)
    part = whole[max(first, 0) : max(first + count, 0)]
    return part if isinstance(part, Text) else list(part)


def split(value: object, separator: object) -> list[Text]:
    text, between = as_text(value), as_text(separator)
    if between in ("", " "):
        return [text[start:end] for start, end in spans(r"\S+" if between else "(?s).", text)]
    pieces = text.around(spans(re.escape(between), text))
    while pieces and not pieces[-1]:
        pieces.pop()
    return pieces


def truncate(value: object, length: object = 50, ending: object = _ELLIPSIS) -> Text:
    text, end = as_text(value), as_text(ending)
    if is_nothing(length) or len(text) <= as_whole(length):
        return text
    return _cut_short(text[: max(0, as_whole(length) - len(end))], end)


def truncatewords(value: object, count: object = 15, ending: object = _ELLIPSIS) -> Text:
    words = split(value, " ")
    if is_nothing(count) or len(words) <= (kept := max(1, as_whole(count))):
        return as_text(value)
    return _cut_short(concatenated(words[:kept], _SPACE), as_text(ending))


def _cut_short(text: Text, ending: Text) -> Text:
    """Without a tag that the cut left open, in which the next variable would be an attribute."""
    brackets = [at for at, _ in spans("<(?=[A-Za-z/]|$)|>", text) if text.marks[at] == HTML]
    return concatenated([text[: brackets[-1]] if brackets and text[brackets[-1]] == "<" else text, ending])


@with_context
def escape(value: object, *, context: Context) -> Text:
    text = as_text(value)
    return Text(text, SEALED) if context.is_html else Text(html.escape(text))


@with_context
def escape_once(value: object, *, context: Context) -> object:
    return escape(_without_entities(as_text(value)), context=context)


def strip_html(value: object) -> Text:
    return Text(_without_entities(_replacing(_TAG)(value)), SEALED)


def _without_entities(text: str) -> str:
    return _ENTITY.sub(lambda each: html.unescape(each[0]) if each[1][0] == "#" else html5.get(each[1], each[0]), text)


@with_context
def escapejs(value: object, *, context: Context) -> Text:
    return Text(escaped_for_script(as_text(value), environment=context.env))


def _recoding(recode: Callable[[str], str]) -> Callable[[object], Text]:
    def apply(value: object) -> Text:
        text = as_text(value)
        try:
            return text.recoded(recode(text))
        except ValueError:
            raise Unfit(value, "which is not UTF-8 text in base64") from None

    return apply


FILTERS: dict[str, Callable[..., object]] = {
    "append": lambda value, other: _joined([value, other]),
    "base64_decode": _recoding(lambda text: base64.b64decode(text).decode()),
    "base64_encode": _recoding(lambda text: base64.b64encode(text.encode()).decode()),
    "base64_url_safe_decode": _recoding(lambda text: base64.urlsafe_b64decode(text).decode()),
    "base64_url_safe_encode": _recoding(lambda text: base64.urlsafe_b64encode(text.encode()).decode()),
    "capitalize": capitalize,
    "downcase": lambda value: as_text(value).mapped(str.lower),
    "escape": escape,
    "escape_once": escape_once,
    "escapejs": escapejs,
    "join": lambda value, between=_SPACE: _joined(as_list(value), between),
    "lstrip": lstrip,
    "newline_to_br": lambda value: _replacing(_LINE_END, _BREAK)(value).sealed(),
    "prepend": lambda value, other: _joined([other, value]),
    "remove": lambda value, old: replace(value, old),
    "remove_first": lambda value, old: replace_first(value, old),
    "remove_last": lambda value, old: replace_last(value, old, None),
    "replace": replace,
    "replace_first": replace_first,
    "replace_last": replace_last,
    "rstrip": rstrip,
    "safe": lambda value: as_text(value).remarked(GIVEN, HTML),
    "slice": slice_,
    "split": split,
    "squish": lambda value: concatenated(split(value, " "), _SPACE),
    "strip": lambda value: lstrip(rstrip(value)),
    "strip_html": strip_html,
    "strip_newlines": lambda value: _replacing(_LINE_END)(value).sealed(),
    "truncate": truncate,
    "truncatewords": truncatewords,
    "upcase": lambda value: as_text(value).mapped(str.upper),
    "url_decode": _recoding(lambda text: unquote_plus(str(text))),
    "url_encode": _recoding(quote_plus),
}
