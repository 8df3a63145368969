"""Writes an email as a MIME message.

Python's `email` package is not used: it turns long URLs into encoded words, drops the quotes of long
display names, and can be made to write a header that the caller never named.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from email.utils import format_datetime
from itertools import chain
from urllib.parse import quote

from sendy_common.errors import bad_field, invalid
from sendy_common.mail.headers import MAX_HEADER_BYTES, fits, fold, text_header
from sendy_common.mail.slicing import SLICE_BYTES, joined, slices, to_lf
from sendy_common.mail.transport import can_travel, encode_base64, encode_quoted_printable
from sendy_common.mail.words import MAX_WORD_BYTES, encoded_word, encoded_words, split_name, with_name
from sendy_intake.submissions import attachment_types
from sendy_intake.submissions.parsed_email import Attachment, Mailbox, ParsedEmail

# These hold URLs, ids, dates or addresses, which mean nothing once they are encoded words (RFC 2047 5).
_STRUCTURED = re.compile(
    r"list-(?!id).*|references|in-reply-to|message-id|date|sender|resent-.*|disposition-notification-to"
)
# These hold a name before an address or an id, and only the name may be encoded.
_NAMED = re.compile(
    r"list-id|sender|resent-(from|sender|to|cc)|(disposition-notification|return-receipt|errors|mail-(followup|reply))-to"
)
_ONE_NAMED = re.compile(r'("(?:[^"\\]|\\.)*+"\s*|[^<>@]*)<[!-;=?-~]{1,255}>')
_TIGHT_ITEMS = re.compile(r"(?<=>)(,?)(?=<)")
_PLAIN_FILENAME = re.compile(r"(?!.*=\?)[ !#-\[\]-~]*")
_HAS_NAME = re.compile(r"; *name=", re.IGNORECASE)
_WHOLE_ESCAPES = re.compile(r".{1,60}(?<!%)(?<!%.)(?!%[89AB])")
_UTF8_CONTINUATIONS = bytes(range(0x80, 0xC0))
_UNESCAPED = bytes(range(32, 127)).replace(b"=", b"\t\r\n")  # by quoted-printable

Pieces = Iterable[bytes]  # made as they are written, so that no body is held twice


def compose(parsed: ParsedEmail, email_id: str, message_id: str, date: datetime) -> bytes:
    head = ""
    for header in _headers(parsed, message_id, date):
        head += header
        if len(head) > MAX_HEADER_BYTES:
            break
    block = head.encode()
    if len(block) > MAX_HEADER_BYTES - 4096:  # leaving room for the content headers and the signature
        raise invalid(f"The addresses and `headers` come to over {MAX_HEADER_BYTES // 1024} KB. Shorten them.")
    return joined(_with_line_end(chain([block], _body(parsed, email_id.replace("-", "")))))


def _headers(parsed: ParsedEmail, message_id: str, date: datetime) -> Iterator[str]:
    given = {name.lower() for name, _ in parsed.headers}
    yield _address_header("From", [parsed.sender])
    yield _address_header("To", parsed.to) or "To: undisclosed-recipients:;\r\n"
    yield _address_header("Cc", parsed.cc)
    yield _address_header("Reply-To", parsed.reply_to)
    yield text_header("Subject", parsed.subject)
    yield "" if "date" in given else f"Date: {format_datetime(date)}\r\n"
    yield "" if "message-id" in given else f"Message-ID: {message_id}\r\n"
    yield from (_custom_header(name, value) for name, value in parsed.headers)
    yield "MIME-Version: 1.0\r\n"


def _with_line_end(pieces: Pieces) -> Pieces:
    for piece in filter(None, pieces):
        yield piece
    if not piece.endswith(b"\r\n"):
        yield b"\r\n"


def _address_header(name: str, mailboxes: list[Mailbox]) -> str:
    if not mailboxes:
        return ""
    return f"{name}: " + ",\r\n ".join(map(_mailbox, mailboxes)) + "\r\n"


def _mailbox(mailbox: Mailbox) -> str:
    return with_name(mailbox.name, mailbox.address.text) if mailbox.name else mailbox.address.text


def _custom_header(name: str, value: str) -> str:
    needs_encoding = not value.isascii() or "=?" in value
    if needs_encoding and _NAMED.fullmatch(name.lower()) and _ONE_NAMED.fullmatch(value):
        named = split_name(value)
        if named and len(named[0].encode()) <= MAX_WORD_BYTES:
            return f"{name}: {with_name(*named)}\r\n"
    if not _STRUCTURED.fullmatch(name.lower()):
        return text_header(name, value)
    if not value.isascii():
        raise bad_field(f"headers.{name}", "must be ASCII. Percent-encode a URL, and write a domain in punycode.")
    for candidate in (value, _TIGHT_ITEMS.sub(r"\1 ", value)):
        header = fold(name, candidate)
        if fits(header.encode()):
            return header
    raise bad_field(f"headers.{name}", "has an item too long for a line of 998 characters. Shorten it.")


def _body(parsed: ParsedEmail, unique: str) -> Pieces:
    """mixed(alternative(text, related(html, inline files)), other files), less any container of one."""
    inline = [each for each in parsed.attachments if each.content_id and parsed.html]
    attached = [each for each in parsed.attachments if not (each.content_id and parsed.html)]
    views = [text_part("plain", parsed.text)] if parsed.text else []
    if parsed.html:
        views.append(_multipart("related", unique, [text_part("html", parsed.html), *map(_file, inline)]))
    return _multipart("mixed", unique, [_multipart("alternative", unique, views), *map(_file, attached)])


def _multipart(subtype: str, unique: str, parts: list[Pieces]) -> Pieces:
    if len(parts) == 1:
        return parts[0]
    # The email's id is in it, and the sender cannot know that before it is written.
    boundary = f"=_{subtype}_{unique}"
    root = ' type="text/html";' if subtype == "related" else ""  # RFC 2387 3.1
    pieces: list[Pieces] = [[f'Content-Type: multipart/{subtype};{root}\r\n boundary="{boundary}"\r\n'.encode()]]
    delimiter = [f"\r\n--{boundary}\r\n".encode()]
    for part in parts:
        pieces += [delimiter, part]
    return chain(*pieces, [f"\r\n--{boundary}--\r\n".encode()])


def text_part(subtype: str, text: bytes) -> Pieces:
    body: Pieces = _lines(text)
    if text.isascii() and all(b"\0" not in lines and fits(lines) for lines in _lines(text)):
        encoding = "7bit"
    elif _is_mostly_plain(text):
        encoding, body = "quoted-printable", encode_quoted_printable(body)
    else:
        encoding, body = "base64", encode_base64(body)
    yield f"Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n".encode()
    yield from body


def _lines(text: bytes) -> Iterator[bytes]:
    """With CRLF line ends, sliced as `slices` does."""
    start = 0
    while start < len(text):
        end = start + SLICE_BYTES
        if end < len(text):
            end = max(text.rfind(b"\n", start, end + 1), text.rfind(b"\r", start, end)) + 1 or end
        yield to_lf(text[start:end]).replace(b"\r", b"\n").replace(b"\n", b"\r\n")
        start = end


def _is_mostly_plain(text: bytes) -> bool:
    """Quoted-printable triples all else, such as letters that are not Latin."""
    size = escaped = characters = 0
    for lines in _lines(text):
        size += len(lines)
        escaped += len(lines.translate(None, _UNESCAPED))
        characters += len(lines.translate(None, _UTF8_CONTINUATIONS))
    return size <= characters * 1.3 and escaped <= size / 2


def _file(file: Attachment) -> Pieces:
    content_type, encoding = attachment_types.completed(file.content_type, file.content), "base64"
    if content_type.lower().startswith("message/"):
        # RFC 2046 5.2.1 forbids encoding a message, so one that cannot travel goes as a plain file.
        if can_travel(file.content, eight_bit=False):
            encoding = "7bit"
        else:
            content_type = "application/octet-stream"
    name = "" if _HAS_NAME.search(content_type) else _name(file.filename)
    headers = [
        f"{fold('Content-Type', content_type).rstrip()}{name}\r\n",
        f"Content-Transfer-Encoding: {encoding}\r\n",
        f"Content-Disposition: {'inline' if file.content_id else 'attachment'}{_filename(file.filename)}\r\n",
        f"Content-ID: <{file.content_id}>\r\n" if file.content_id else "",
    ]
    yield "".join(headers).encode() + b"\r\n"
    yield from [file.content] if encoding == "7bit" else encode_base64(slices(file.content))


def _name(name: str) -> str:
    """For Outlook and others that do not read RFC 2231, but do read encoded words in this parameter."""
    if not name:
        return ""
    if len(name.encode()) > MAX_WORD_BYTES:
        name = encoded_words(name).replace(" ", "\r\n ")
    elif not _PLAIN_FILENAME.fullmatch(name):
        name = encoded_word(name)
    return f';\r\n name="{name}"'


def _filename(name: str) -> str:
    if not name:
        return ""
    if len(name) <= 60 and _PLAIN_FILENAME.fullmatch(name):
        return f';\r\n filename="{name}"'
    # RFC 2231 4.1. Each piece holds whole characters, because some readers decode them one by one.
    pieces = _WHOLE_ESCAPES.findall("utf-8''" + quote(name, safe=""))
    if len(pieces) == 1:
        return f";\r\n filename*={pieces[0]}"
    return "".join(f";\r\n filename*{number}*={piece}" for number, piece in enumerate(pieces))
