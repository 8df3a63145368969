"""The MIME tree of a message (RFC 2046), with either style of line end."""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sendy_common.errors import invalid
from sendy_common.mail.headers import Field, first_value, read_head

MAX_DEPTH = 20
MAX_PARTS = 1000

# One parameter at a time, so that `boundary=` inside another's quoted value is passed over.
PARAMETER = re.compile(rb';\s*([^\s=;"]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s;"]*))')
_TOKEN = re.compile(rb"[^\s;(]*")


@dataclass
class Part:
    fields: list[Field]
    separator: bytes  # the blank line after the fields, if there was one
    content_type: str
    boundary: bytes = b""
    # Joined, they are the body: a leaf has one piece, a container has parts with the text between them.
    pieces: list["bytes | Part"] = field(default_factory=list)

    @property
    def encoding(self) -> str:
        return _token(first_value(self.fields, "content-transfer-encoding"))

    @property
    def body(self) -> bytes | None:
        """A leaf's body as it travels, or None for a container."""
        return self.pieces[0] if len(self.pieces) == 1 and isinstance(self.pieces[0], bytes) else None

    def decoded(self) -> bytes:
        body = self.body or b""
        if self.encoding == "quoted-printable":
            return binascii.a2b_qp(body)
        if self.encoding == "base64":
            try:
                return binascii.a2b_base64(body + b"==")
            except binascii.Error:
                return body
        return body

    def walk(self) -> Iterator["Part"]:
        yield self
        for piece in self.pieces:
            if isinstance(piece, Part):
                yield from piece.walk()


def parse(content: bytes) -> Part:
    return _Parser().part(content, 0, "text/plain")


def to_lf(content: bytes) -> bytes:
    return b"".join(piece.replace(b"\r\n", b"\n") for piece in _slices(content))


def to_crlf(content: bytes) -> bytes:
    return b"".join(piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for piece in _slices(content))


def _slices(content: bytes) -> Iterator[bytes]:
    """Whole lines. One call on all of a large message would keep other threads waiting."""
    start = 0
    while start < len(content):
        end = content.find(b"\n", start + 256 * 1024) + 1 or len(content)
        yield content[start:end]
        start = end


def _token(value: bytes) -> str:
    return _TOKEN.findall(value)[0].decode("latin-1").lower()  # type: ignore[no-any-return]


class _Parser:
    def __init__(self) -> None:
        self._parts = 0

    def part(self, content: bytes, depth: int, default_type: str) -> Part:
        self._parts += 1
        if depth > MAX_DEPTH or self._parts > MAX_PARTS:
            raise invalid(f"The message has over {MAX_PARTS} MIME parts, or nests them over {MAX_DEPTH} deep.")
        head = read_head(content)
        declared = first_value(head.fields, "content-type")
        separator = content[sum(len(field.raw) for field in head.fields) : head.body_start]
        part = Part(head.fields, separator, _token(declared) or default_type)
        body = content[head.body_start :]
        if part.content_type.startswith("multipart/"):
            parameters = {match[1].lower(): match[2] or match[3] for match in PARAMETER.finditer(declared)}
            part.boundary = (parameters.get(b"boundary") or b"")[:200]
        if part.boundary:
            part.pieces = self._split(part, body, depth)
        elif part.content_type == "message/rfc822" and part.encoding not in ("base64", "quoted-printable"):
            part.pieces = [self.part(body, depth + 1, "text/plain")]
        else:
            part.pieces = [body]
        return part

    def _split(self, container: Part, body: bytes, depth: int) -> list[bytes | Part]:
        default_type = "message/rfc822" if container.content_type == "multipart/digest" else "text/plain"
        pieces: list[bytes | Part] = []
        position = 0
        for delimiter in re.finditer(b"--" + re.escape(container.boundary) + rb"(--)?[ \t]*+(?:\r?\n|\Z)", body):
            start = delimiter.start()
            if start and body[start - 1] != 0x0A:
                continue
            if pieces:
                # RFC 2046 5.1.1: the line end before a delimiter belongs to the delimiter.
                start = max(position, start - (2 if body.endswith(b"\r\n", 0, start) else 1))
                pieces.append(self.part(body[position:start], depth + 1, default_type))
                position = start
            if delimiter[1]:
                return [*pieces, body[position:]]
            pieces.append(body[position : delimiter.end()])
            position = delimiter.end()
        if not pieces:
            return [body]
        return [*pieces, self.part(body[position:], depth + 1, default_type)]
