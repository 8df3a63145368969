"""Decides whether two submissions under one key are the same message.

Fingerprints are stored for good, so what these functions return can never change. A new form needs a
new version byte, and the old form must still be computed for the keys that were stored with it.

A fingerprint is a version byte, a SHA-256 of the recipients, and a SHA-256 of all the rest.
"""

import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial

from sendy_common.errors import invalid
from sendy_common.fields.addresses import Address
from sendy_common.fields.streams import DEFAULT_STREAM
from sendy_common.mail.parts import PARAMETER, Part, parse
from sendy_common.mail.slicing import SLICE_BYTES, Span, joined, slices, substituted, to_crlf, to_lf
from sendy_intake.submissions.parsed_email import Mailbox, ParsedEmail

VERSION = b"\x01"
_RECIPIENTS = slice(1, 33)

# What mail libraries make up afresh when they rebuild a message, and what relays add to it.
IGNORED_HEADERS = frozenset(
    ("date", "message-id", "received", "return-path", "dkim-signature", "x-mailer", "user-agent")
) | {"sendy-idempotency-key"}
_IGNORED_NAMES = "|".join(sorted(IGNORED_HEADERS))
_CID_SCHEME = re.compile(rb"cid:(?=[^\s\"'<>()\[\]])", re.IGNORECASE)
_CID = re.compile(rb"[^\s\"'<>()\[\]]+")

MAX_CONTENT_IDS = 10_000

Update = Callable[[bytes], None]
_Positions = dict[bytes, bytes]  # each Content-ID's stand-in, which numbers them in order


def same_recipients(one: bytes, other: bytes) -> bool:
    return one[_RECIPIENTS] == other[_RECIPIENTS]


def of_emails(parsed_emails: Sequence[ParsedEmail]) -> bytes:
    recipients = (item for parsed in parsed_emails for item in _email_recipients(parsed))
    return VERSION + _digest(recipients) + _digest(item for parsed in parsed_emails for item in _email_content(parsed))


def of_resend(job_id: str) -> bytes:
    return VERSION + _digest(()) + _digest(("resend", job_id))


def of_mime(envelope_sender: str, recipients: Iterable[Address], content: bytes) -> bytes:
    message = parse(content)
    message.head = message.head._replace(block=message.head.without(_IGNORED_NAMES))
    positions: _Positions = {}
    for part in message.walk():
        for field in part.head.find("content-id"):
            positions.setdefault(field.value.strip(b"<>"), b"\0%d" % len(positions))
            if len(positions) > MAX_CONTENT_IDS:
                raise invalid(f"A message with a key may have {MAX_CONTENT_IDS} Content-IDs. Use fewer.")
    digest = hashlib.sha256()
    _add(digest.update, envelope_sender)
    _add_part(digest.update, message, positions)
    return VERSION + _digest(sorted({address.key for address in recipients})) + digest.digest()


def _digest(items: Iterable[str | bytes]) -> bytes:
    digest = hashlib.sha256()
    for item in items:
        _add(digest.update, item)
    return digest.digest()


def _add(update: Update, item: str | bytes) -> None:
    """Each item follows its length, so no two lists hash alike by running together."""
    data = item.encode() if isinstance(item, str) else item
    update(b"%d:" % len(data))
    update(data)


def _email_recipients(parsed: ParsedEmail) -> Iterator[str]:
    for mailboxes in (parsed.to, parsed.cc, parsed.bcc):
        yield str(len(mailboxes))
        yield from (mailbox.address.key for mailbox in mailboxes)


def _email_content(parsed: ParsedEmail) -> Iterator[str | bytes]:
    yield from (mailbox.name for mailbox in (*parsed.to, *parsed.cc, *parsed.bcc))
    yield from (
        parsed.subject,
        parsed.text,
        parsed.html,
        _time(parsed.scheduled_at),
        _time(parsed.expires_at),
    )
    lists: tuple[Sequence[Sequence[str | bytes]], ...] = (
        [_mailbox(mailbox) for mailbox in (parsed.sender, *parsed.reply_to)],
        sorted((name.lower(), value) for name, value in parsed.headers),
        sorted(parsed.tags),
        [(file.filename, file.declared_type, file.content_id, file.content) for file in parsed.attachments],
    )
    for entries in lists:
        yield str(len(entries))
        for entry in entries:
            yield from entry
    # Later members count only where they are used, so that other requests hash as they always did. Each starts
    # with a line feed, which no display name holds, so it cannot be taken for the start of the next email.
    if parsed.stream != DEFAULT_STREAM:
        yield from ("\nstream", parsed.stream)
    if parsed.expires_in is not None:
        yield from ("\nexpires_in", str(parsed.expires_in))
    if choice := parsed.template:
        yield from ("\ntemplate", choice.id, str(choice.version), choice.locale, choice.variables_json)


def _mailbox(mailbox: Mailbox) -> tuple[str, str]:
    return mailbox.name, mailbox.address.key


def _time(moment: datetime | None) -> str:
    return moment.isoformat(timespec="microseconds") if moment else ""


def _add_part(update: Update, part: Part, positions: _Positions) -> None:
    fields = part.head.unfolded()
    _add(update, b"%d %d" % (fields.count(b"\n"), len(part.pieces)))
    for line in io.BytesIO(fields):
        name, _, value = line.partition(b":")
        name, value = name.rstrip().lower(), value.strip(b" \t\n")
        if name == b"content-id":
            value = positions.get(value.strip(b"<>")) or b""
        elif name == b"content-type" and part.boundary:
            value = substituted(PARAMETER, partial(_parameter, positions), value)
        update(b"%d:%b%d:%b" % (len(name), name, len(value), value))  # as `_add` would, in half the time
    for piece in part.pieces:
        if isinstance(piece, Part):
            _add_part(update, piece, positions)
        elif part.boundary:
            _add(update, _stripped(_filler(piece, b"--" + part.boundary)))
        else:
            _add(update, _leaf(part, piece, positions))


def _parameter(positions: _Positions, match: re.Match[bytes]) -> bytes:
    """The length of a boundary decides its quoting and folding, so those do not count either."""
    name, value = match[1].lower(), match[2] or match[3] or b""
    if name == b"start":
        value = positions.get(value.strip(b"<>")) or value
    return b";" + name + (b"" if name == b"boundary" else b"=" + value)


def _filler(filler: Span, delimiter: bytes) -> Iterator[bytes]:
    """With CRLF line ends and no boundary, even one that two slices share."""
    undecided = b""
    for piece in filler.slices():
        *between, last = (undecided + to_crlf(piece)).split(delimiter)
        cut = max(0, len(last) - len(delimiter) + 1)
        yield b"--".join([*between, last[:cut]])
        undecided = last[cut:]
    yield undecided


def _stripped(pieces: Iterable[bytes]) -> bytes:
    whole, end = io.BytesIO(), 0
    for piece in pieces:
        kept = piece if end else piece.lstrip()
        if text := kept.rstrip():
            end = whole.tell() + len(text)
        whole.write(kept)
    whole.truncate(end)
    return whole.getvalue()


def _leaf(part: Part, body: Span, positions: _Positions) -> bytes:
    if part.is_binary:
        return bytes(body.view)
    if not positions or not part.content_type.startswith("text/"):
        return joined(map(to_lf, body.slices()))
    # Text refers to Content-IDs, and its encoding may have split one across lines.
    text = part.decoded() if part.encoding == "base64" else joined(map(to_lf, slices(part.decoded())))
    return joined(_with_positions(text, positions))


def _with_positions(text: bytes, positions: _Positions) -> Iterator[bytes]:
    at = 0
    while at < len(text):
        if scheme := _CID_SCHEME.search(text, at, at + SLICE_BYTES + len("cid:")):
            yield text[at : scheme.start()] + b"cid:"
            at = scheme.end()
            while more := _CID.match(text, at, at + SLICE_BYTES):
                at = more.end()
            content_id = text[scheme.end() : at]
            yield positions.get(content_id) or content_id
        else:
            yield text[at : at + SLICE_BYTES]
            at += SLICE_BYTES
