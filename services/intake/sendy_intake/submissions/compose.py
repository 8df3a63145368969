"""Writes a letter as a MIME message.

Python's `email` package is not used: it turns long URLs into encoded words, drops the quotes of long
display names, and can be made to write a header that the caller never named.
"""

import re
from datetime import datetime
from email.utils import format_datetime
from urllib.parse import quote

from sendy_common.errors import invalid
from sendy_common.mail.headers import MAX_HEADER_BYTES, encoded_word, fits, fold, text_header
from sendy_common.mail.transport import can_travel, encode_base64, encode_quoted_printable, has_long_line
from sendy_intake.submissions.letter import Attachment, Letter, Mailbox

# These hold URLs, ids, dates or addresses, which mean nothing once they are encoded words (RFC 2047 5).
_STRUCTURED = re.compile(
    r"list-(?!id).*|references|in-reply-to|message-id|date|sender|resent-.*|disposition-notification-to"
)
_TIGHT_ITEMS = re.compile(r"(?<=>)(,?)(?=<)")
_ATOMS = re.compile(r"[\w!#$%&'*+/^`{|}~-]+( [\w!#$%&'*+/^`{|}~-]+)*", re.ASCII)

Pieces = list[bytes]


def compose(letter: Letter, email_id: str, message_id: str, date: datetime) -> bytes:
    given = {name.lower() for name, _ in letter.headers}
    headers = [
        _address_header("From", [letter.sender]),
        _address_header("To", letter.to) or "To: undisclosed-recipients:;\r\n",
        _address_header("Cc", letter.cc),
        _address_header("Reply-To", letter.reply_to),
        text_header("Subject", letter.subject),
        "" if "date" in given else f"Date: {format_datetime(date)}\r\n",
        "" if "message-id" in given else f"Message-ID: {message_id}\r\n",
        *(_custom_header(name, value) for name, value in letter.headers),
        "MIME-Version: 1.0\r\n",
    ]
    head = "".join(headers).encode()
    if len(head) > MAX_HEADER_BYTES - 4096:  # leaving room for the content headers and the signature
        raise invalid(f"The addresses and `headers` come to over {MAX_HEADER_BYTES // 1024} KB. Shorten them.")
    pieces = _body(letter, email_id.replace("-", ""))
    return b"".join([head, *pieces, b"" if pieces[-1].endswith(b"\r\n") else b"\r\n"])


def _address_header(name: str, mailboxes: list[Mailbox]) -> str:
    if not mailboxes:
        return ""
    return f"{name}: " + ",\r\n ".join(map(_mailbox, mailboxes)) + "\r\n"


def _mailbox(mailbox: Mailbox) -> str:
    name = mailbox.name
    if not name:
        return mailbox.address.text
    if not name.isascii() or "=?" in name or len(name) > 400:
        # One word, however long: readers disagree on whether a space stands between two in a name.
        name = encoded_word(name)
    elif not _ATOMS.fullmatch(name):
        name = '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
    gap = " " if len(name) + len(mailbox.address.text) < 64 else "\r\n "
    return f"{name}{gap}<{mailbox.address.text}>"


def _custom_header(name: str, value: str) -> str:
    if not _STRUCTURED.fullmatch(name.lower()):
        return text_header(name, value)
    if not value.isascii():
        raise invalid(f"`headers.{name}` must be ASCII. Percent-encode a URL, and write a domain in punycode.")
    for candidate in (value, _TIGHT_ITEMS.sub(r"\1 ", value)):
        header = fold(name, candidate)
        if fits(header.encode()):
            return header
    raise invalid(f"`headers.{name}` has an item too long for a line of 998 characters. Shorten it.")


def _body(letter: Letter, unique: str) -> Pieces:
    """mixed(alternative(text, related(html, inline files)), other files), less any container of one."""
    inline = [each for each in letter.attachments if each.content_id and letter.html]
    attached = [each for each in letter.attachments if not (each.content_id and letter.html)]
    views = [_text("plain", letter.text)] if letter.text else []
    if letter.html:
        views.append(_multipart("related", unique, [_text("html", letter.html), *map(_file, inline)]))
    return _multipart("mixed", unique, [_multipart("alternative", unique, views), *map(_file, attached)])


def _multipart(subtype: str, unique: str, parts: list[Pieces]) -> Pieces:
    if len(parts) == 1:
        return parts[0]
    # The email's id is in it, and the sender cannot know that before it is written.
    boundary = f"=_{subtype}_{unique}"
    root = ' type="text/html";' if subtype == "related" else ""  # RFC 2387 3.1
    pieces = [f'Content-Type: multipart/{subtype};{root}\r\n boundary="{boundary}"\r\n'.encode()]
    for part in parts:
        pieces += [f"\r\n--{boundary}\r\n".encode(), *part]
    return [*pieces, f"\r\n--{boundary}--\r\n".encode()]


def _text(subtype: str, text: str) -> Pieces:
    body = text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")
    if body.isascii() and b"\0" not in body and not has_long_line(body):
        encoding = "7bit"
    elif len(body) > len(text) * 1.3:  # mostly not Latin letters, which quoted-printable would triple
        encoding, body = "base64", encode_base64(body)
    else:
        encoding, body = "quoted-printable", encode_quoted_printable(body)
    head = f"Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n"
    return [head.encode(), body]


def _file(file: Attachment) -> Pieces:
    content_type, encoding, body = file.content_type, "base64", None
    if content_type.lower().startswith("message/"):
        # RFC 2046 5.2.1 forbids encoding a message, so one that cannot travel goes as a plain file.
        if can_travel(file.content, eight_bit=False):
            encoding, body = "7bit", file.content
        else:
            content_type = "application/octet-stream"
    headers = [
        fold("Content-Type", content_type),
        f"Content-Transfer-Encoding: {encoding}\r\n",
        f"Content-Disposition: {'inline' if file.content_id else 'attachment'}{_filename(file.filename)}\r\n",
        f"Content-ID: <{file.content_id}>\r\n" if file.content_id else "",
    ]
    return ["".join(headers).encode() + b"\r\n", body or encode_base64(file.content)]


def _filename(name: str) -> str:
    if not name:
        return ""
    if name.isascii() and len(name) <= 60 and not re.search(r'["\\\t]|=\?', name):
        return f';\r\n filename="{name}"'
    # RFC 2231 4.1. Each piece holds whole characters, because some readers decode them one by one.
    pieces = ["utf-8''"]
    for character in name:
        if len(pieces[-1]) > 48:
            pieces.append("")
        pieces[-1] += quote(character, safe="")
    if len(pieces) == 1:
        return f";\r\n filename*={pieces[0]}"
    return "".join(f";\r\n filename*{number}*={piece}" for number, piece in enumerate(pieces))
