"""Reads a stored message as its HTML, its text, its headers and a list of its attachments."""

import re
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from sendy.intake.v1 import content_pb2 as pb
from sendy_common.mail.headers import Head
from sendy_common.mail.parts import PARAMETER, Part, parse
from sendy_common.mail.words import decode_text, decode_words

# Two of these, the headers and the attachments' names fit in the 4 MB that a gRPC client takes by default.
MAX_TEXT_BYTES = 1_500_000
MAX_NAME_LENGTH = 255

_BODIES = {"text/html": "html", "text/plain": "text"}
_PIECE_OF_PARAMETER = re.compile(rb"([^*]+)(?:\*(\d{1,3}))?(\*?)")  # RFC 2231: name, name*, name*0 or name*0*


def content_view(message: bytes) -> pb.EmailContent:
    root = parse(message)
    view, wanted = pb.EmailContent(headers=_headers(root.head)), dict(_BODIES)
    for part in _leaves(root):
        disposition = part.head.first_value("content-disposition")
        name = _parameter(disposition, b"filename") or _parameter(part.head.first_value("content-type"), b"name")
        if part.content_type in wanted and not name and not disposition.lower().startswith(b"attachment"):
            text = part.text(4 * MAX_TEXT_BYTES + 4).replace("\r\n", "\n").encode(errors="replace")
            if part is root and part.encoding != "base64":
                text = text.removesuffix(b"\n")  # every message gets a last line end, whether its text had one or not
            view.truncated |= len(text) > MAX_TEXT_BYTES
            setattr(view, wanted.pop(part.content_type), text[:MAX_TEXT_BYTES].decode(errors="ignore"))
        else:
            content_type = part.content_type[:MAX_NAME_LENGTH]
            view.attachments.add(filename=name[:MAX_NAME_LENGTH], content_type=content_type, size=_size(part))
    return view


def _headers(head: Head) -> dict[str, str]:
    found: dict[str, tuple[str, list[str]]] = {}
    for field in head.find():
        _, values = found.setdefault(field.name, (field.raw[: len(field.name)].decode(), []))
        values.append(decode_words(field.value.decode(errors="replace")))
    return {name: "\n".join(values) for name, values in found.values()}


def _leaves(part: Part) -> Iterator[Part]:
    """An attached message is one attachment, and its text is not this email's."""
    inner = [piece for piece in part.pieces if isinstance(piece, Part)] if part.boundary else []
    if not inner:
        yield part
    for each in inner:
        yield from _leaves(each)


def _size(part: Part) -> int:
    return _stored_size(part) if part.body is None else len(part.decoded())


def _stored_size(part: Part) -> int:
    return sum(
        len(piece.head.block) + len(piece.separator) + _stored_size(piece)
        if isinstance(piece, Part)
        else piece.end - piece.start
        for piece in part.pieces
    )


def _parameter(header: bytes, name: bytes) -> str:
    """As RFC 2231 writes it, or else as older programs do, with encoded words."""
    plain, charset, pieces = b"", b"", {}
    for match in PARAMETER.finditer(header):
        piece = _PIECE_OF_PARAMETER.fullmatch(match[1].lower())
        if not piece or piece[1] != name:
            continue
        value, number = re.sub(rb"\\(.)", rb"\1", match[2] or match[3] or b""), int(piece[2] or 0)
        if piece[3] and not number and value.count(b"'") > 1:
            charset, _, value = value.split(b"'", 2)
        if piece[2] or piece[3]:
            pieces[number] = unquote_to_bytes(value) if piece[3] else value
        else:
            plain = value
    if not pieces:
        return decode_words(plain.decode(errors="replace"))
    text = decode_text(b"".join(pieces[number] for number in sorted(pieces)), charset.decode("ascii", "ignore"))
    return text.encode(errors="replace").decode()  # UTF-7 can give half a character
