"""Reads bounce mail (RFC 3464, or free text from a mailer daemon) and complaint reports (RFC 5965)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sendy_common.errors import SendyError
from sendy_common.mail.hardness import is_hard
from sendy_common.mail.headers import read_head, without_mbox_line
from sendy_common.mail.parts import Part, parse
from sendy_dispatcher.feedback import free_text
from sendy_dispatcher.marks import HEADER

NOT_COMPLAINTS = ("not-spam", "auth-failure")
# A report comes before the message that it returns, so the rest is never needed. These bound the work on any input.
MAX_READ_BYTES = 256 * 1024
MAX_PART_BYTES = 32 * 1024
MAX_RECIPIENTS = 10

_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_FIELD = re.compile(r"^([A-Za-z-]+)[ \t]*:(.*(?:\n(?![A-Za-z-]+[ \t]*:).+)*)", re.MULTILINE)
_MARK = re.compile(rb"^" + HEADER.encode() + rb":\s*(\S+)", re.MULTILINE | re.IGNORECASE)
_HAS_WORDS = re.compile(r"[^\W\d]{2}")


class Report(NamedTuple):
    delivery_status: str
    detail: str
    mark: str = ""  # from the header of the returned original


def read_report(content: bytes) -> Report | None:
    content = without_mbox_line(content[:MAX_READ_BYTES])
    try:
        head, parts = read_head(content), list(_own_parts(parse(content)))
    except SendyError:
        return None
    texts = _human_texts(parts)
    words = free_text.own_words(next(texts, ""))  # only the first, since a later one may be the original's body
    for index, part in enumerate(parts):
        if part.content_type == "message/feedback-report":
            return _complaint(_text(part), parts[index + 1 :], content)
        if part.content_type in _STATUS_TYPES and (recipients := _recipients(_text(part))):
            return _bounce(recipients, words)
    declared = b"delivery-status" in head.first_value("content-type").lower()
    if not declared and not free_text.is_from_daemon(head):
        return None
    # With broken MIME, the fields of a report end up in its text, or in a second part of the wrong type.
    mistyped = free_text.own_words(next(texts, "")) if declared else ""
    if recipients := _recipients(words) or _recipients(mistyped):
        return _bounce(recipients, words)
    told = free_text.read(words)
    return told and Report(*told)


def _own_parts(part: Part) -> Iterator[Part]:
    """Not those inside a returned message, which its sender wrote and may have dressed as a report."""
    yield part
    if part.boundary:
        for piece in part.pieces:
            if isinstance(piece, Part):
                yield from _own_parts(piece)


def _text(part: Part) -> str:
    return part.text(MAX_PART_BYTES).replace("\r\n", "\n")


def _human_texts(parts: list[Part]) -> Iterator[str]:
    for part in parts:
        if part.content_type.startswith(("message/", "text/rfc822")):
            break
        # A multipart has a body of its own only if its boundary is wrong.
        if part.content_type.startswith(("text/", "multipart/")) and (text := _text(part)).strip():
            yield free_text.without_markup(text) if part.content_type == "text/html" else text


def _blocks(text: str) -> Iterator[dict[str, str]]:
    """Groups of fields. Not every server puts the blank lines right, so a repeated name starts a group."""
    block: dict[str, str] = {}
    for name, value in _FIELD.findall(text):
        if name.lower() in block:
            yield block
            block = {}
        block[name.lower()] = " ".join(value.split())
    yield block


def _complaint(text: str, later_parts: list[Part], content: bytes) -> Report | None:
    fields = next(_blocks(text))
    kind = fields.get("feedback-type", "").lower().partition(" ")[0]
    if not kind or kind in NOT_COMPLAINTS:
        return None
    originals = (content, *(part.decoded() for part in later_parts))  # the original may be in base64
    mark = next((match[1].decode("latin-1") for original in originals if (match := _MARK.search(original))), "")
    return Report("complained", f"Feedback of type {kind} from {fields.get('user-agent', 'a mailbox provider')}", mark)


def _recipients(text: str) -> list[dict[str, str]]:
    """Each one's fields, with the envelope id, which is given once for all."""
    blocks = list(_blocks(text))
    shared = {"original-envelope-id": blocks[0].get("original-envelope-id", "")}
    return [block | shared for block in blocks if "action" in block][:MAX_RECIPIENTS]


def _bounce(recipients: list[dict[str, str]], words: str) -> Report | None:
    reports = [report for fields in recipients if (report := _recipient_report(fields, words))]
    # Several recipients mean that the address forwards. It is bad only if every one of them is.
    order = ("delivered", "delayed", "soft_bounced", "bounced")
    return min(reports, key=lambda report: order.index(report.delivery_status), default=None)


def _recipient_report(fields: dict[str, str], words: str) -> Report | None:
    action = fields["action"].lower()
    status, diagnostic = fields.get("status", ""), fields.get("diagnostic-code", "")
    detail = f"{status} {diagnostic}".strip()
    if action.startswith(("fail", "expired")):
        if not _HAS_WORDS.search(diagnostic.split(";", 1)[-1]) and (told := free_text.read(words, status)):
            return Report("bounced" if told[0] == "bounced" else "soft_bounced", f"{detail} {told[1]}".strip())
        hard = is_hard(status, diagnostic or status) and not free_text.refused_before_recipient(words)
        return Report("bounced" if hard else "soft_bounced", detail)
    if action.startswith("delayed"):
        return Report("delayed", detail)
    # Sendy gives an envelope id only to a Postfix that delivers directly, whose next hop is the receiving server.
    if action.startswith("delivered") or (
        action.startswith(("relayed", "expanded")) and fields["original-envelope-id"]
    ):
        return Report("delivered", detail)
    return None
