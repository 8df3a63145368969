"""Decides whether two submissions under one key are the same message.

Fingerprints are stored for good, so what these functions return can never change. A new form needs a
new version byte, and the old form must still be computed for the keys that were stored with it.

A fingerprint is a version byte, a SHA-256 of the recipients, and a SHA-256 of all the rest.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from sendy_common.addresses import Address
from sendy_common.mail.headers import Field, values
from sendy_common.mail.parts import PARAMETER, Part, parse, to_crlf, to_lf
from sendy_intake.submissions.letter import Letter, Mailbox

VERSION = b"\x01"
_RECIPIENTS = slice(1, 33)

# What mail libraries make up afresh when they rebuild a message, and what relays add to it.
IGNORED_HEADERS = frozenset(
    ("date", "message-id", "received", "return-path", "dkim-signature", "x-mailer", "user-agent")
) | {"sendy-idempotency-key"}
_CID_URL = re.compile(rb"cid:([^\s\"'<>()\[\]]+)", re.IGNORECASE)


def same_recipients(one: bytes, other: bytes) -> bool:
    return one[_RECIPIENTS] == other[_RECIPIENTS]


def of_letters(letters: Sequence[Letter]) -> bytes:
    recipients = (item for letter in letters for item in _letter_recipients(letter))
    return VERSION + _digest(recipients) + _digest(item for letter in letters for item in _letter_content(letter))


def of_mime(envelope_sender: str, recipients: Iterable[Address], content: bytes) -> bytes:
    message = parse(content)
    message.fields = [field for field in message.fields if field.name not in IGNORED_HEADERS]
    positions: dict[bytes, bytes] = {}
    for part in message.walk():
        for content_id in values(part.fields, "content-id"):
            positions.setdefault(content_id.strip(b"<>"), b"\0%d" % len(positions))
    content_digest = _digest([envelope_sender, *_part_content(message, positions)])
    return VERSION + _digest(sorted({address.key for address in recipients})) + content_digest


def _digest(items: Iterable[str | bytes]) -> bytes:
    """Each item follows its length, so no two lists hash alike by running together."""
    digest = hashlib.sha256()
    for item in items:
        data = item.encode() if isinstance(item, str) else item
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.digest()


def _letter_recipients(letter: Letter) -> Iterator[str]:
    for mailboxes in (letter.to, letter.cc, letter.bcc):
        yield str(len(mailboxes))
        yield from (mailbox.address.key for mailbox in mailboxes)


def _letter_content(letter: Letter) -> Iterator[str | bytes]:
    yield from (mailbox.name for mailbox in (*letter.to, *letter.cc, *letter.bcc))
    yield from (
        letter.subject,
        letter.text,
        letter.html,
        _time(letter.scheduled_at),
        _time(letter.expires_at),
    )
    lists: tuple[Sequence[Sequence[str | bytes]], ...] = (
        [_mailbox(mailbox) for mailbox in (letter.sender, *letter.reply_to)],
        sorted((name.lower(), value) for name, value in letter.headers),
        sorted(letter.tags),
        [(file.filename, file.declared_type, file.content_id, file.content) for file in letter.attachments],
    )
    for entries in lists:
        yield str(len(entries))
        for entry in entries:
            yield from entry


def _mailbox(mailbox: Mailbox) -> tuple[str, str]:
    return mailbox.name, mailbox.address.key


def _time(moment: datetime | None) -> str:
    return moment.isoformat(timespec="microseconds") if moment else ""


def _part_content(part: Part, positions: dict[bytes, bytes]) -> Iterator[str | bytes]:
    yield f"{len(part.fields)} {len(part.pieces)}"
    for field in part.fields:
        yield field.name
        yield _field_value(field, part, positions)
    if part.body is not None and not part.boundary:
        yield _leaf(part, part.body, positions)
        return
    for piece in part.pieces:
        if isinstance(piece, Part):
            yield from _part_content(piece, positions)
        else:
            yield to_crlf(piece).replace(b"--" + part.boundary, b"--").strip()


def _field_value(field: Field, part: Part, positions: dict[bytes, bytes]) -> bytes:
    if field.name == "content-id":
        return positions[field.value.strip(b"<>")]
    if field.name != "content-type" or not part.boundary:
        return field.value

    # The length of a boundary decides its quoting and folding, so those do not count either.
    def parameter(match: re.Match[bytes]) -> bytes:
        name, value = match[1].lower(), match[2] or match[3] or b""
        if name == b"start":
            value = positions.get(value.strip(b"<>"), value)
        return b";" + name + (b"" if name == b"boundary" else b"=" + value)

    return PARAMETER.sub(parameter, field.value)


def _leaf(part: Part, body: bytes, positions: dict[bytes, bytes]) -> bytes:
    if part.encoding == "binary" and not part.content_type.startswith("text/"):
        return body
    if not positions or not part.content_type.startswith("text/"):
        return to_lf(body)
    # Text refers to Content-IDs, and its encoding may have split one across lines.
    text = part.decoded() if part.encoding == "base64" else part.decoded().replace(b"\r\n", b"\n")
    return _CID_URL.sub(lambda url: b"cid:" + positions.get(url[1], url[1]), text)
