"""Parses a send request into an email whose every field has been checked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from sendy.intake.v1 import emails_pb2 as pb
from sendy_common.errors import bad_field, invalid
from sendy_common.fields import file_types, has_control, moment, one_line, quoted
from sendy_common.fields.addresses import Address, parse_address
from sendy_common.fields.limits import MAX_RECIPIENTS, MAX_SUBJECT_LENGTH
from sendy_common.fields.streams import DEFAULT_STREAM
from sendy_common.mail.parts import MAX_PARTS
from sendy_common.mail.words import MAX_WORD_BYTES, NAMED, QUOTED, decode_words
from sendy_intake.templates.choice import Choice, read_choice

MAX_HEADER_LENGTH = 16 * 1024
MAX_HEADERS = 200
MAX_TAGS_READ = 1000  # more than can fit in their limit of characters

_SEVERAL = re.compile(r"@[^@]*[,;>][^@]*@")
_HEADER_NAME = re.compile(r"[!-9;-~]{1,76}")  # RFC 5322 3.6.8
_TOKEN = r"[\w!#$&^.+-]+"
_CONTENT_TYPE = re.compile(rf'{_TOKEN}/{_TOKEN}( *; *{_TOKEN}=({_TOKEN}|"[ !#-\[\]-~]*"))*', re.ASCII)
_CONTENT_ID = re.compile(r"[!-;=?-~]{1,250}")
_STREAM_HEADER = "sendy-stream"  # for SDKs that drop the members that they do not know
_HEADERS_WITH_FIELDS = ("from", "to", "cc", "bcc", "reply-to", "subject")
_HEADERS_OF_OURS = (
    "mime-version",
    "content-type",
    "content-transfer-encoding",
    "dkim-signature",
)


class Mailbox(NamedTuple):
    name: str
    address: Address

    def __str__(self) -> str:
        return f"{self.name} <{self.address.text}>" if self.name else self.address.text


class Attachment(NamedTuple):
    filename: str
    declared_type: str
    content_id: str
    content: bytes

    @property
    def content_type(self) -> str:
        return self.declared_type or file_types.of_name(self.filename)


@dataclass(slots=True)
class ParsedEmail:
    sender: Mailbox
    to: list[Mailbox]
    cc: list[Mailbox]
    bcc: list[Mailbox]
    reply_to: list[Mailbox]
    subject: str
    text: bytes  # UTF-8
    html: bytes
    headers: list[tuple[str, str]]
    attachments: list[Attachment]
    tags: list[tuple[str, str]]
    scheduled_at: datetime | None
    expires_at: datetime | None
    stream: str = DEFAULT_STREAM  # in lower case, and not yet known to be a name
    template: Choice | None = None
    expires_in: int | None = None  # seconds


def parse_email(request: pb.SendEmailRequest) -> ParsedEmail:
    if len(request.attachments) > MAX_PARTS - 10:
        raise bad_field("attachments", f"may hold {MAX_PARTS - 10} files.")
    if len(request.tags) > MAX_TAGS_READ:
        raise bad_field("tags", "holds too many. Use fewer tags.")
    parsed = ParsedEmail(
        sender=_mailbox("from", getattr(request, "from")),
        to=_mailboxes("to", request.to),
        cc=_mailboxes("cc", request.cc),
        bcc=_mailboxes("bcc", request.bcc),
        reply_to=_mailboxes("reply_to", request.reply_to),
        subject=one_line("subject", request.subject, MAX_SUBJECT_LENGTH),
        text=b"",
        html=b"",
        headers=_headers(request.headers) if request.headers else [],
        attachments=[_attachment(f"attachments[{n}]", each) for n, each in enumerate(request.attachments)],
        tags=[(tag.name, tag.value) for tag in request.tags],
        scheduled_at=moment("scheduled_at", request.scheduled_at) if request.HasField("scheduled_at") else None,
        expires_at=moment("expires_at", request.expires_at) if request.HasField("expires_at") else None,
        stream=request.stream.strip().lower() or DEFAULT_STREAM,
        template=read_choice(request.template) if request.HasField("template") else None,
        expires_in=request.expires_in if request.HasField("expires_in") else None,
    )
    _choose_stream_by_header(parsed, request.stream)
    parsed.text, parsed.html = _texts(request)  # last, once every list is known to be short
    if parsed.template and (parsed.text or parsed.html):
        raise bad_field("template", "takes the place of `text` and `html`. Remove one or the other.")
    if not (parsed.text or parsed.html or parsed.template):
        raise invalid("`text` or `html` is required, or a `template`.", field="text")
    if parsed.scheduled_at and parsed.expires_at and parsed.expires_at <= parsed.scheduled_at:
        raise bad_field("expires_at", "must be after `scheduled_at`, or the email could never be sent.")
    return parsed


def _choose_stream_by_header(parsed: ParsedEmail, member: str) -> None:
    named = next((value.lower() for name, value in parsed.headers if name.lower() == _STREAM_HEADER), None)
    if named is None:
        return
    if named and member.strip() and named != parsed.stream:
        raise bad_field("stream", "and the header `Sendy-Stream` name different streams. Keep one.")
    parsed.stream = named or parsed.stream
    parsed.headers = [(name, value) for name, value in parsed.headers if name.lower() != _STREAM_HEADER]


def _texts(request: pb.SendEmailRequest) -> tuple[bytes, bytes]:
    """Not `request.text.encode()`: one emoji makes a `str` four times the size, which doubles a send's peak memory.
    To a message that has no fields, every one is unknown, and so stays bytes."""
    request.DiscardUnknownFields()  # a caller's own may be countless, or pose as these
    fields = UnknownFieldSet(Empty.FromString(request.SerializeToString()))
    found = {field.field_number: field.data for field in fields}  # type: ignore[attr-defined]
    return found.get(request.TEXT_FIELD_NUMBER, b""), found.get(request.HTML_FIELD_NUMBER, b"")


def shown_name(name: str) -> str:
    """A display name with its encoded words read, as mail libraries write them, if a header can hold the result."""
    if "=?" not in name:
        return name
    decoded = decode_words(name)
    return name if has_control(decoded) or len(decoded.encode()) > MAX_WORD_BYTES else decoded


def _mailboxes(field: str, given: Sequence[str]) -> list[Mailbox]:
    if len(given) > 10 * MAX_RECIPIENTS:  # repeats count once, so the exact limit is checked later
        raise bad_field(field, f"has too many addresses. An email may have {MAX_RECIPIENTS} recipients.")
    return [_mailbox(field, text) for text in given if text.strip()]


def _mailbox(field: str, text: str) -> Mailbox:
    text = one_line(field, text, 2000, required=True).strip()
    match = NAMED.fullmatch(text)
    name, address = (match[1].strip(), match[2]) if match else ("", text)
    if inner := QUOTED.fullmatch(name):
        name = re.sub(r"\\(.)", r"\1", inner[1]).strip()
    elif text.count("@") > 1 and _SEVERAL.search(text):
        raise bad_field(field, f"has several addresses in one string: {quoted(text)}. Give them as a list.")
    if len(shown_name(name).encode()) > MAX_WORD_BYTES:
        raise bad_field(field, f"has a display name of over {MAX_WORD_BYTES} bytes. Shorten it.")
    return Mailbox(name, parse_address(field, address))


def _headers(given: Mapping[str, str]) -> list[tuple[str, str]]:
    if len(given) > MAX_HEADERS:
        raise bad_field("headers", f"may hold {MAX_HEADERS} headers.")
    headers: dict[str, tuple[str, str]] = {}
    for name, value in given.items():
        lower = name.lower()
        if lower == "message-id" and not value.strip():
            continue
        if not _HEADER_NAME.fullmatch(name):
            raise bad_field("headers", f"has the name {quoted(name)}. Use printable ASCII with no space or colon.")
        if lower in _HEADERS_WITH_FIELDS:
            raise bad_field("headers", f"cannot set {name}. Use the field `{lower.replace('-', '_')}`.")
        if lower in _HEADERS_OF_OURS or (lower.startswith("sendy-") and lower != _STREAM_HEADER):
            raise bad_field("headers", f"cannot set {name}, which belongs to Sendy. Remove it.")
        if lower in headers:
            raise bad_field("headers", f"has {name} twice, in different letter case. Keep one.")
        headers[lower] = (name, one_line(f"headers.{name}", value, MAX_HEADER_LENGTH).strip())
    return [headers[lower] for lower in sorted(headers)]


def _attachment(field: str, given: pb.Attachment) -> Attachment:
    if given.path:
        raise bad_field(f"{field}.path", "is not supported. Send the file itself as base64 `content`.")
    content = given.content
    if not content:
        raise bad_field(f"{field}.content", "is required, in base64, and a file cannot be empty.")
    content_type = one_line(f"{field}.content_type", given.content_type, 500).strip().rstrip(";")
    if content_type and (not _CONTENT_TYPE.fullmatch(content_type) or content_type.lower().startswith("multipart/")):
        raise bad_field(f"{field}.content_type", "must be a file's type, such as application/pdf.")
    given_id = given.content_id or given.inline_content_id
    content_id = given_id.strip().removeprefix("<").removesuffix(">")
    if given_id and not _CONTENT_ID.fullmatch(content_id):
        raise bad_field(f"{field}.content_id", "must be up to 250 printable ASCII characters, with no spaces.")
    return Attachment(one_line(f"{field}.filename", given.filename, 500), content_type, content_id, content)
