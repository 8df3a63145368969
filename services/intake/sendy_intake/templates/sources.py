"""The rules for a template's name, its text in each language, and its layouts."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sendy.intake.v1 import templates_pb2 as pb
from sendy_common.errors import bad_field, invalid
from sendy_common.fields import is_id, locales, quoted
from sendy_intake.templates.tasks import Layer

MAX_TEMPLATE_BYTES = 1024 * 1024
MAX_LOCALES = 100
MAX_LAYOUT_DEPTH = 5

OWN = ""  # the locale of the template's own parts
PARTS = ("subject", "html", "text")

# By locale, then by part. In a change, an empty part or locale is one to remove.
Sources = dict[str, dict[str, str]]

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_LOCALE = re.compile(r"[A-Za-z]{2,8}(?:[-_][A-Za-z0-9]{1,8}){0,5}")  # RFC 4647 2.1, and `_` as in POSIX
_CONTENT = re.compile(r"\{\{-?\s*+content(?![\w.\[]|-\w)")


class Change(NamedTuple):
    sources: Sources
    layout: str | None  # None leaves it as it is


def is_name(text: str) -> bool:
    """Ids have this form too."""
    return _NAME.fullmatch(text) is not None


def template_name(text: str) -> str:
    if not is_name(text := text.strip()) or is_id(text):
        raise bad_field(
            "name",
            f"is {quoted(text)}, but a template's name is 1 to 100 letters, digits, `-`, `_` and `.`, "
            "starting with a letter or digit, and is not a UUID.",
        )
    return text


def read_change(request: pb.CreateTemplateRequest | pb.UpdateTemplateRequest | pb.PreviewTemplateRequest) -> Change:
    given = {field.name: value for field, value in request.ListFields()}
    own = {part: given[part] for part in PARTS if part in given}
    return Change(_read_sources(own, request.locales), given.get("layout"))


def _read_sources(own: dict[str, str], translations: Mapping[str, pb.Translation]) -> Sources:
    if len(translations) > 2 * MAX_LOCALES:  # it may remove as many as it adds
        raise bad_field("locales", f"may hold {MAX_LOCALES} languages.")
    if len(set(map(locales.key, translations))) < len(translations):
        raise bad_field("locales", "has one language in two spellings. Keep one.")
    change = {tag: {field.name: text for field, text in parts.ListFields()} for tag, parts in translations.items()}
    for tag, parts in change.items():
        # One that is not known can still be removed, since an earlier release saved it.
        if not _LOCALE.fullmatch(tag) or (any(parts.values()) and not locales.is_known(tag)):
            raise bad_field("locales", f"has {quoted(tag)}, which is not a language tag such as de or de-CH.")
    change |= {OWN: own} if own else {}
    size_of(change)
    for field, source in by_field(change):
        if "\0" in source:
            raise bad_field(field, "holds a NUL character. Save it as UTF-8, not UTF-16.")
    return {tag: {part: _clean(part, source) for part, source in parts.items()} for tag, parts in change.items()}


def _clean(part: str, source: str) -> str:
    """How an editor saved it makes no new version."""
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    return source.strip() if part == "subject" else source


def changed(sources: Sources, change: Sources) -> Sources:
    result = dict(sources)
    spellings = {locales.key(tag): tag for tag in sources}
    for tag, parts in change.items():
        before = result.pop(spellings.get(locales.key(tag), tag), {})
        if parts and (after := {part: source for part, source in (before | parts).items() if source}):
            result[tag] = after
    if not result.get(OWN, {}).keys() & {"html", "text"}:
        raise invalid("`html` or `text` is required.", field="html")
    if len(result) - 1 > MAX_LOCALES:
        raise bad_field("locales", f"may hold {MAX_LOCALES} languages.")
    return result


def by_field(sources: Sources) -> list[tuple[str, str]]:
    return [
        (f"locales.{tag}.{part}" if tag else part, source)
        for tag, parts in sorted(sources.items())
        for part, source in parts.items()
        if source
    ]


def size_of(sources: Sources) -> int:
    """In bytes. Refuses a template that is too large."""
    size = sum(len(source[: MAX_TEMPLATE_BYTES + 1].encode()) for _, source in by_field(sources))
    if size > MAX_TEMPLATE_BYTES:
        raise invalid(f"A template may be {MAX_TEMPLATE_BYTES // 2**20} MB, with all its locales. Make it smaller.")
    return size


def in_language(name: str, sources: Sources, locale: str, version: int = 0) -> Layer:
    """The closest subject, and the bodies of the closest locale that has one."""
    closest = [sources[tag] for tag in (*locales.closest(locale, sources.keys() - {OWN}), OWN)]
    subject = next((parts["subject"] for parts in closest if "subject" in parts), "")
    bodies = next(parts for parts in closest if "html" in parts or "text" in parts)
    return Layer(name, subject, bodies.get("html", ""), bodies.get("text", ""), version, locale)


def check_wraps(name: str, sources: Sources) -> None:
    for field, source in by_field(sources):
        if not field.endswith("subject") and not _CONTENT.search(source):
            raise invalid(f"As a `layout`, `{name}` needs {{{{ content }}}} in its `{field}`, to show the body.")


def check_layouts(layout_of: Mapping[str, str], changed_name: str) -> None:
    """Takes every template's name with its layout's, of which only one has changed."""
    for name in (changed_name, *layout_of):
        chain = [name]
        for layout in _layouts(layout_of, name):
            chain.append(layout)
            if layout == name:
                raise bad_field("layout", f"would make a cycle: {' in '.join(chain)}. Choose another.")
            if len(chain) > MAX_LAYOUT_DEPTH + 1:
                raise bad_field("layout", f"would put `{name}` inside more than {MAX_LAYOUT_DEPTH} layouts. Use fewer.")


def _layouts(layout_of: Mapping[str, str], name: str) -> Iterator[str]:
    while name := layout_of[name]:
        yield name
