"""Drafts a submission that came by SMTP. Only the header block is edited; the rest stays as it came."""

import re
from email.utils import formatdate
from itertools import islice

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.errors import SendyError, bad_field, invalid
from sendy_common.fields import new_id, quoted, storable
from sendy_common.fields.addresses import parse_address
from sendy_common.fields.limits import MAX_SUBJECT_LENGTH
from sendy_common.mail.headers import Head, field_pattern, read_head, without_mbox_line
from sendy_common.mail.slicing import joined, slices, substituted
from sendy_common.mail.transport import make_sendable, spoils_signature
from sendy_common.mail.words import decode_words
from sendy_common.rpc.auth import domain_refusal
from sendy_intake.submissions import fingerprint, provider_headers
from sendy_intake.submissions.draft import (
    MAX_MESSAGE_ID_LENGTH,
    MAX_TAGS,
    Draft,
    DraftEmail,
    distinct_recipients,
    read_key,
    read_stream,
    return_address,
    tags_as_json,
)
from sendy_intake.submissions.from_header import MAX_FROM_BYTES, Sender, read_sender

_PM_STREAM = "X-PM-Message-Stream"
_EDITED = field_pattern(f"bcc|sendy-[!-9;-~]*+|date|message-id|from|{provider_headers.PRIVATE_NAMES}")
_SPOILED = (
    "A signed part has a line over 998 bytes, a NUL or a bare CR, and mending that would break the signature. "
    "Encode the part as quoted-printable or base64 before signing."
)


def draft_from_smtp(submission: MimeSubmission) -> Draft:
    content, head = _checked(without_mbox_line(submission.content))
    keys = [value.decode("latin-1") for value in _values(head, "sendy-idempotency-key", 2)]
    key = read_key("Sendy-Idempotency-Key", keys, may_be_quoted=False) if keys else ""
    recipients = distinct_recipients(parse_address("RCPT TO", each) for each in submission.recipients)
    sender, mended_from = _sender(head)
    told = provider_headers.read(
        (field.raw[: len(field.name)].decode(), _text(field.value)) for field in head.find(provider_headers.NAMES)
    )
    tags_json, bad_tags = _tags(head, told.tags)
    # Sendy's own header wins, so that an application can send both while it moves.
    own_streams = [_decoded(each) for each in _values(head, "sendy-stream", 10) if each]
    stream, bad_stream = read_stream(*(("Sendy-Stream", own_streams) if own_streams else (_PM_STREAM, told.streams)))
    # Without a key nothing is ever compared, so the work is spared.
    mark = fingerprint.of_mime(submission.envelope_sender.lower(), recipients, content) if key else b""
    email_id = new_id()
    message_id = _text(head.first_value("message-id")) or f"<{email_id}@{sender.address.domain}>"
    # Under the same name, so that the message as it came is freed.
    content = b"".join((_edited(head, mended_from, message_id), memoryview(content)[head.body_start :]))
    email = DraftEmail(
        id=email_id,
        sender=str(sender),
        domain=sender.address.domain,
        envelope_sender=return_address(submission.envelope_sender, sender.address),
        recipients=recipients,
        subject=storable(_decoded(head.first_value("subject")), MAX_SUBJECT_LENGTH),
        message_id=storable(message_id, MAX_MESSAGE_ID_LENGTH),
        tags_json=tags_json,
        content=make_sendable(content),
        stream=stream,
    )
    refusal = bad_stream or told.refusal or bad_tags
    if email.content is not content and spoils_signature(content):
        refusal = refusal or invalid(_SPOILED)
    return Draft(
        submission.account_id,
        "smtp" if key else "none",
        key,
        mark,
        [email],
        submission.request_id,
        refusal=domain_refusal(submission.key_domains, [email.domain]) or refusal,
        api_key_id=submission.api_key_id,
    )


def _checked(content: bytes) -> tuple[bytes, Head]:
    head = read_head(content)
    # A program that turns each LF into CRLF, given CRLF, does so to every line. If the headers are free of it, a
    # carriage return in the body is the sender's own.
    if b"\r\r\n" in content[: head.body_start + (0 if head.well_formed else 3)]:
        content = joined(lines.replace(b"\r\r\n", b"\r\n") for lines in slices(content, whole_lines=True))
        head = read_head(content)
    line = b"" if head.well_formed else content[head.body_start : head.body_start + 200].partition(b"\n")[0]
    if b"\0" in head.block or head.block.count(b"\r") != head.block.count(b"\r\n") or line.startswith(b"\r"):
        raise invalid("A header holds a NUL or a stray carriage return. End each line with one CR and one LF.")
    if line:
        raise invalid(f"This line is not a header: {quoted(_text(line).rstrip())}. Put a blank line before the body.")
    return content, head


def _values(head: Head, name: str, at_most: int) -> list[bytes]:
    return [field.value for field in islice(head.find(name), at_most)]


def _edited(head: Head, mended_from: str, message_id: str) -> bytes:
    """The header block to send, with its blank line."""
    missing = {b"date", b"message-id"}

    def edit(field: re.Match[bytes]) -> bytes:
        name = field[1].lower()
        if name == b"from":
            return mended_from.encode() or field[0]
        if name in (b"date", b"message-id") and field[0].partition(b":")[2].strip(b" \t\r\n"):
            missing.discard(name)
            return field[0]
        return b""

    block = substituted(_EDITED, edit, head.block if head.block.endswith(b"\n") else head.block + b"\r\n")
    added = f"Date: {formatdate(usegmt=True)}\r\n" if b"date" in missing else ""
    added += f"Message-ID: {message_id}\r\n" if b"message-id" in missing else ""
    return block + added.encode() + b"\r\n"


def _sender(head: Head) -> Sender:
    given = _values(head, "from", 2)
    if len(given) != 1 or len(given[0]) > MAX_FROM_BYTES:
        raise invalid(f"The message needs exactly one `From` header, of up to {MAX_FROM_BYTES} bytes.")
    return read_sender(_text(given[0]))


def _tags(head: Head, of_providers: list[tuple[str, str]]) -> tuple[str, SendyError | None]:
    """Returns a fault in a provider's labels, to be raised only if this is no replay."""
    own = [_tag(value) for value in _values(head, "sendy-tag", MAX_TAGS + 1)]
    tags_json = tags_as_json("Sendy-Tag", own)
    if not (more := [tag for tag in of_providers if tag not in own]):
        return tags_json, None
    try:
        return tags_as_json("tags", own + more), None
    except SendyError as error:
        return tags_json, invalid(f"Categories, metadata and variables become tags. {error.message}", field="tags")


def _tag(value: bytes) -> tuple[str, str]:
    name, equals, text = _decoded(value).partition("=")
    if not equals:
        raise bad_field("Sendy-Tag", f"must be written as name=value, not {quoted(name)}.")
    return name.strip(), text.strip()


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _decoded(value: bytes) -> str:
    return decode_words(_text(value[: 2 * MAX_SUBJECT_LENGTH]))
