"""Reads locales as people and browsers write them, and finds the closest of those on offer."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.core import get_global

DEFAULT_LANGUAGE = "en"
MAX_PREFERENCES = 12

# RFC 4647 2.1, with what POSIX adds (`pt_BR.UTF-8@euro`) and the weight of RFC 9110 12.5.4.
_PREFERENCE = re.compile(
    r"(?:\*|c|([a-z]{2,8}(?:[-_][a-z0-9]{1,8}){0,8}))(?:\.[a-z0-9-]+)?(?:@([a-z]+))?(?: *; *q=([01](?:\.[0-9]+)?))?"
)
_SUBTAGS = re.compile(r"([a-z]+)(?:-([a-z]{4})\b)?(?:-([a-z]{2}|[0-9]{3})\b)?-?(.*)")
_POSIX_SCRIPTS = {"latin": "latn", "cyrillic": "cyrl"}


class _Tag(NamedTuple):
    language: str
    script: str
    region: str
    rest: str

    @property
    def likely(self) -> "_Tag":
        """With the script and the region that it stands for, such as Hant for zh-TW."""
        likely = get_global("likely_subtags")
        found = likely.get(f"{self.language}_{self.script or self.region}") or likely.get(self.language) or "__"
        _, script, region = found.split("_")
        return self._replace(script=self.script or script, region=self.region or region)


def key(tag: str) -> str:
    return tag.lower().replace("_", "-")


@lru_cache(maxsize=4096)
def _read(tag: str) -> _Tag:
    found = _SUBTAGS.fullmatch(key(tag))
    language, script, region, rest = found.groups("") if found else ("", "", "", "")
    aliases = get_global("language_aliases")
    if language in aliases:  # such as iw for he
        language, *implied = aliases[language].split("_")
        script = script or next((each for each in implied if len(each) == 4), "")
    region = "GB" if region == "uk" else region.upper()
    return _Tag("nb" if language == "no" else language, script.title(), region, rest)


def preferences(given: str) -> list[str] | None:
    """The keys of a locale or of an `Accept-Language` value, best first. None if it is neither."""
    weighed = []
    for item in filter(None, map(str.strip, given.lower().split(",", MAX_PREFERENCES)[:MAX_PREFERENCES])):
        if not (found := _PREFERENCE.fullmatch(item)):
            return None
        if found[1] and (weight := float(found[3] or 1)):
            language, *others = key(found[1]).split("-")
            weighed.append((weight, "-".join(filter(None, [language, _POSIX_SCRIPTS.get(found[2]), *others]))))
    return [tag for _, tag in sorted(weighed, key=lambda each: -each[0])]


def is_known(tag: str) -> bool:
    language, script, region, _ = _read(tag)
    names = Locale(DEFAULT_LANGUAGE)
    return language in names.languages and script in ("", *names.scripts) and region in ("", *names.territories)


def choose(wanted: list[str], offered: Iterable[str]) -> str:
    """The first that is on offer, or else the first. English always is, since the default stands for it."""
    offered = list(offered)
    served = (tag for tag in wanted if _read(tag).language == DEFAULT_LANGUAGE or closest(tag, offered))
    return next(served, wanted[0] if wanted else "")


def closest(wanted: str, offered: Iterable[str]) -> list[str]:
    """Those that a reader of the wanted locale can read, best first."""
    distances = ((_distance(_read(wanted), _read(tag)), key(tag) != key(wanted), tag) for tag in offered)
    return [tag for *_, tag in sorted(each for each in distances if each[0])]


def _distance(wanted: _Tag, offered: _Tag) -> tuple[int, ...] | None:
    if wanted.language != offered.language or not f"{wanted.rest}-".startswith(offered.rest and f"{offered.rest}-"):
        return None
    if wanted.likely.script != offered.likely.script:
        return None if offered.script or offered.region else (5,)
    # The locale data's own line of descent, such as from es-MX to es-419.
    parent = get_global("parent_exceptions").get(f"{wanted.language}_{wanted.region}", "").partition("_")[2]
    regions = [wanted.region, parent or wanted.region, ""]
    if offered.region not in regions and wanted.language == DEFAULT_LANGUAGE:
        return None  # another country's English is no closer than the default
    regions += [wanted._replace(region="").likely.region, offered.region]
    return regions.index(offered.region), -len(offered.rest), not offered.script


@lru_cache(maxsize=1024)
def formats(tag: str) -> Locale:
    """How the locale writes numbers and dates, or how the default does if that is not known."""
    read = _read(tag)
    script, region = read.likely.script or None, read.region or None
    for territory, writing in ((region, script), (region, None), (None, script), (None, None)):
        with suppress(UnknownLocaleError):
            found = Locale(read.language or DEFAULT_LANGUAGE, territory, writing)
            if _read(str(found)).likely.script == script:
                return found
    return Locale(DEFAULT_LANGUAGE)
