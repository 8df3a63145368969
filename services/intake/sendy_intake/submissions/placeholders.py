"""Liquid in a send's own subject or body. That text may come from anyone, so it is never run as a template."""

import html
import re
from dataclasses import replace

from sendy_common.errors import SendyError, bad_field
from sendy_common.fields import quoted
from sendy_intake.submissions.parsed_email import ParsedEmail

_LIQUID = re.compile(r"\{\{.{1,200}?\}\}|\{%.{1,200}?%\}")
# Editors percent-encode it in an `href`.
_LINK = re.compile(rb"(?:\{|%7[Bb]){2,3}-?(?:\s|%20){0,9}unsubscribe_url(?:\s|%20){0,9}-?(?:\}|%7[Dd]){2,3}")


def subject_refusal(parsed: ParsedEmail) -> SendyError | None:
    if not (parsed.template and (found := _LIQUID.search(parsed.subject))):
        return None
    cure = "Put it in the template's subject, or give the finished text."
    return bad_field("subject", f"has {quoted(found[0])}, but a send's own subject is not rendered. {cure}")


def asks_for_link(parsed: ParsedEmail) -> bool:
    return any(b"unsubscribe_url" in body and _LINK.search(body) for body in (parsed.html, parsed.text))


def with_link(parsed: ParsedEmail, link: str) -> ParsedEmail:
    in_html, in_text = html.escape(link).encode(), link.encode()
    return replace(parsed, html=in_html.join(_LINK.split(parsed.html)), text=in_text.join(_LINK.split(parsed.text)))
