"""The templates, and how they write times, numbers and messages."""

from datetime import UTC

import jinja2
from google.protobuf.timestamp_pb2 import Timestamp
from markupsafe import Markup

from sendy_common.fields.addresses import unicode_domain
from sendy_console.web.forms import fingerprint
from sendy_console.words import explanations
from sendy_console.words.wording import plain


def when(moment: Timestamp) -> Markup:
    if not moment.seconds:
        return Markup("–")
    at = moment.ToDatetime(UTC)
    return Markup('<time datetime="{}">{}</time>').format(moment.ToJsonString(), f"{at.day} {at:%b %Y, %H:%M:%S}")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.1f}"


def count(value: int, noun: str, plural: str = "") -> str:
    return f"{value:,} {noun if value == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{number(round(seconds / size, 1))} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds else "0 s"


def words(name: str) -> str:
    return name.removeprefix("job.").replace("_", " ").capitalize()


def with_code(message: str) -> Markup:
    """The API's messages put names in backticks."""
    parts = message.split("`")
    return Markup("").join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("sendy_console"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(when=when, number=number, duration=duration, words=words, plain=plain, with_code=with_code)
templates.filters.update(unicode_domain=unicode_domain)
templates.globals.update(explanations=explanations, count=count, fingerprint=fingerprint)
