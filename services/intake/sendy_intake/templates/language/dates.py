"""The `date` filter: reads only dates that have one meaning, and writes them with a locale's names."""

import calendar
import math
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from babel import Locale, dates
from liquid.filter import with_context

from sendy_intake.templates.language.context import Context
from sendy_intake.templates.language.text import Text, concatenated
from sendy_intake.templates.language.values import Unfit, as_text, is_nothing, is_number, plain_number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A shorter number may as well be a year or 20270305, and a longer one 202703051430.
_LEAST_SECONDS_IN_TEXT, _MOST_SECONDS_IN_TEXT = 10**8, 10**10

_MONTHS = {name.lower(): n for n in range(1, 13) for name in (calendar.month_name[n], calendar.month_abbr[n])}
_MONTHS["sept"] = 9
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_TIME = (
    r"(?:(?:t|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    # A zone's name counts for nothing, since one such as CST has several meanings. It may only follow an offset.
    r" ?(?P<half>[ap]m)? ?(?:z|utc?|gmt)?(?:(?P<offset>[+-]\d\d(?::?\d\d)?)(?: \(.+\)| [a-z]+|\[.+\])?)?)?"
)
_FORMS = [
    re.compile(_WEEKDAY + day + _TIME, re.ASCII)
    for day in (
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
        rf"{_DAY}[ -](?P<month>[a-z]+)\.?,?[ -](?P<year>\d{{4}})",
        rf"(?P<month>[a-z]+)\.? {_DAY},? (?P<year>\d{{4}})",
    )
]
_COMPACT = re.compile(r"\d{8}t\d{6}z?", re.ASCII)  # as in a calendar file
_DIRECTIVE = re.compile(r"%([-_0^]?)(\d{0,2})(:?)([A-Za-z%])")
_DAY_OF_MONTH = re.compile(r"%[-_0]?[de]")


@with_context
def date_(value: object, pattern: object, zone: object = None, *, context: Context) -> object:
    if is_nothing(value) or value == "":
        return None
    moment, form = _in_zone(value, _zone(zone)), as_text(pattern)
    if not form:
        return value
    # Many languages decline a month's name beside a day.
    use = "format" if _DAY_OF_MONTH.search(form) else "stand-alone"
    directives = list(_DIRECTIVE.finditer(form))
    first, *rest = form.around(each.span() for each in directives)
    pieces = [first]
    for directive, following in zip(directives, rest, strict=True):
        pieces += Text(_written(moment, directive, context.locale, use)), following
    return concatenated(pieces)


def _zone(name: object) -> tzinfo | None:
    try:
        return None if is_nothing(name) else ZoneInfo(as_text(name).strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Unfit(name, "which is not a time zone such as Europe/Berlin") from None


def _in_zone(value: object, zone: tzinfo | None) -> datetime:
    try:
        read = _read(value)
        if not isinstance(read, datetime):  # a day is the same day everywhere
            return datetime.combine(read, time(), zone or UTC)
        moment = read if read.tzinfo else read.replace(tzinfo=UTC)
        return moment.astimezone(zone) if zone else moment
    except (ValueError, OverflowError):
        raise Unfit(value, "which is not a date such as 2027-03-05T14:30:00Z, or seconds since 1970") from None


def _read(value: object) -> date:
    if isinstance(value, date):
        return value
    seconds = plain_number(value)
    if seconds is not None and (is_number(value) or _LEAST_SECONDS_IN_TEXT <= seconds < _MOST_SECONDS_IN_TEXT):
        return _EPOCH + timedelta(microseconds=math.floor(seconds * 10**6))
    text = " ".join(value.lower().split()) if isinstance(value, str) else ""
    if text in ("now", "today"):
        return datetime.now(UTC)
    if _COMPACT.fullmatch(text):
        return datetime.fromisoformat(text.upper())
    if not (found := next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)):
        raise ValueError
    day = date(int(found["year"]), _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"]))
    if not found["hour"]:
        return day
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    clock = f"{hour:02}:{found['minute']}:{found['second'] or '00'}.{found['fraction'] or 0}{found['offset'] or ''}"
    return datetime.combine(day, time.fromisoformat(clock))


def _written(moment: datetime, directive: re.Match[str], locale: Locale, use: Any) -> str:
    flag, width, colon, letter = directive.groups()
    text: str
    match letter:
        case "A" | "a":
            text = dates.get_day_names("wide" if letter == "A" else "abbreviated", "format", locale)[moment.weekday()]
        case "B" | "b" | "h":
            text = dates.get_month_names("wide" if letter == "B" else "abbreviated", use, locale)[moment.month]
        case "p" | "P":
            text = dates.format_time(moment, "a", locale=locale)
            text = text.lower() if letter == "P" else text
        case "c" if str(locale) != "en":
            text = dates.format_datetime(moment, locale=locale)
        case "x" if str(locale) != "en":
            text = dates.format_date(moment, "short", locale)
        case "s":
            text = str(math.floor(moment.timestamp()))
        case "L" | "N":
            text = f"{moment.microsecond:06}000"[: int(width or (3 if letter == "L" else 9))]
        case "z":
            offset = moment.strftime("%z")
            text = offset[:3] + colon + offset[3:5]
        case _:
            text = moment.strftime(directive[0])
    return text.upper() if flag == "^" else text
