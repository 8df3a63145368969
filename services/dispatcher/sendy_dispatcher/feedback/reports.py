"""Reads bounce mail (RFC 3464) and complaint reports (RFC 5965). Anything else is no report."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sendy_common.errors import SendyError
from sendy_common.mail.headers import without_mbox_line
from sendy_common.mail.parts import Part, parse
from sendy_dispatcher.hardness import is_hard
from sendy_dispatcher.marks import HEADER

NOT_COMPLAINTS = ("not-spam", "auth-failure")
MAX_REPORT_BYTES = 64 * 1024

_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_FIELD = re.compile(r"^([A-Za-z-]+)[ \t]*:(.*(?:\n(?![A-Za-z-]+[ \t]*:).+)*)", re.MULTILINE)
_MARK = re.compile(rb"^" + HEADER.encode() + rb":\s*(\S+)", re.MULTILINE | re.IGNORECASE)


class Report(NamedTuple):
    delivery_status: str
    detail: str
    mark: str = ""  # from the header of the returned original


def read_report(content: bytes) -> Report | None:
    try:
        parts = list(_own_parts(parse(without_mbox_line(content))))
    except SendyError:
        return None
    for index, part in enumerate(parts):
        if part.content_type == "message/feedback-report":
            return _complaint(_text(part), parts[index + 1 :])
        if part.content_type in _STATUS_TYPES:
            return _bounce(_text(part))
    return None


def _own_parts(part: Part) -> Iterator[Part]:
    """Not those inside a returned message, which its sender wrote and may have dressed as a report."""
    yield part
    if part.boundary:
        for piece in part.pieces:
            if isinstance(piece, Part):
                yield from _own_parts(piece)


def _text(part: Part) -> str:
    return part.decoded()[:MAX_REPORT_BYTES].decode(errors="replace").replace("\r\n", "\n")


def _blocks(text: str) -> Iterator[dict[str, str]]:
    """Groups of fields. Not every server puts the blank lines right, so a repeated name starts a group."""
    block: dict[str, str] = {}
    for name, value in _FIELD.findall(text):
        if name.lower() in block:
            yield block
            block = {}
        block[name.lower()] = " ".join(value.split())
    yield block


def _complaint(text: str, later_parts: list[Part]) -> Report | None:
    fields = next(_blocks(text))
    kind = fields.get("feedback-type", "").lower().partition(" ")[0]
    if not kind or kind in NOT_COMPLAINTS:
        return None
    originals = (inner for part in later_parts for inner in part.walk())
    heads = (b"".join(field.raw for field in each.fields) + each.decoded()[:MAX_REPORT_BYTES] for each in originals)
    mark = next((match[1].decode("latin-1") for head in heads if (match := _MARK.search(head))), "")
    return Report("complained", f"Feedback of type {kind} from {fields.get('user-agent', 'a mailbox provider')}", mark)


def _bounce(text: str) -> Report | None:
    reports = [report for block in _blocks(text) if (report := _recipient_report(block))]
    # Several recipients mean that the address forwards. It is bad only if every one of them is.
    order = ("delivered", "delayed", "soft_bounced", "bounced")
    return min(reports, key=lambda report: order.index(report.delivery_status), default=None)


def _recipient_report(fields: dict[str, str]) -> Report | None:
    action = fields.get("action", "").lower()
    status, diagnostic = fields.get("status", ""), fields.get("diagnostic-code", "")
    detail = f"{status} {diagnostic}".strip()
    if action.startswith(("fail", "expired")):
        return Report("bounced" if is_hard(status, diagnostic or status) else "soft_bounced", detail)
    if action.startswith("delayed"):
        return Report("delayed", detail)
    if action.startswith("delivered"):
        return Report("delivered", detail)
    return None
