"""The MIME tree of a message (RFC 2046), with either style of line end. No body is copied to build it."""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sendy_common.errors import invalid
from sendy_common.mail.headers import Head, read_head
from sendy_common.mail.slicing import SLICE_BYTES, Span
from sendy_common.mail.words import decode_text

MAX_DEPTH = 20
MAX_PARTS = 1000

# One parameter at a time, so that `boundary=` inside another's quoted value is passed over.
PARAMETER = re.compile(rb';\s*([^\s=;"]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s;"]*))')
_AFTER_TOKEN = re.compile(rb"[\s;(]")
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t]*+(?:\r?\n|\Z)")


@dataclass(slots=True)
class Part:
    head: Head
    separator: bytes  # the blank line after the fields, if there was one
    content_type: str
    encoding: str
    boundary: bytes = b""
    # Joined, they are the body: a leaf has one piece, a container has parts with the text between them.
    pieces: list["Span | Part"] = field(default_factory=list)

    @property
    def body(self) -> Span | None:
        """The body as it travels, or None if it holds parts."""
        return self.pieces[0] if len(self.pieces) == 1 and isinstance(self.pieces[0], Span) else None

    @property
    def is_binary(self) -> bool:
        """If so, a line feed is data and not a line end."""
        return self.encoding == "binary" and not self.content_type.startswith("text/")

    def decoded(self) -> bytes:
        if self.body is None:
            return b""
        if self.encoding == "quoted-printable":
            return binascii.a2b_qp(self.body.view)
        data = decode_base64(self.body) if self.encoding == "base64" else None
        return bytes(self.body.view) if data is None else data

    def text(self, max_bytes: int | None = None) -> str:
        charset = _parameter(self.head.first_value("content-type"), b"charset")
        return decode_text(self.decoded()[:max_bytes], charset.decode("ascii", "ignore"))

    def walk(self) -> Iterator["Part"]:
        yield self
        for piece in self.pieces:
            if isinstance(piece, Part):
                yield from piece.walk()


def parse(content: bytes) -> Part:
    return _Parser(content).part(0, len(content), 0, "text/plain")


def decode_base64(body: Span) -> bytes | None:
    """None if it is not base64."""
    try:
        return binascii.a2b_base64(b"".join((body.view, b"==")))
    except binascii.Error:
        return None


def _parameter(header: bytes, name: bytes) -> bytes:
    """Its last value."""
    value = b""
    for match in PARAMETER.finditer(header):
        if match[1].lower() == name:
            value = match[2] or match[3] or b""
    return value


def _token(value: bytes) -> str:
    return _AFTER_TOKEN.split(value, 1)[0].decode("latin-1").lower()


class _Parser:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._parts = 0

    def part(self, start: int, end: int, depth: int, default_type: str) -> Part:
        self._parts += 1
        if depth > MAX_DEPTH or self._parts > MAX_PARTS:
            raise invalid(f"The message has over {MAX_PARTS} MIME parts, or nests them over {MAX_DEPTH} deep.")
        head = read_head(self._content, start=start, end=end)
        declared = head.first_value("content-type")
        separator = self._content[start + len(head.block) : head.body_start]
        part = Part(
            head, separator, _token(declared) or default_type, _token(head.first_value("content-transfer-encoding"))
        )
        if part.content_type.startswith("multipart/"):
            part.boundary = _parameter(declared, b"boundary")[:200]
        if part.boundary:
            part.pieces = self._split(part, end, depth)
        elif part.content_type == "message/rfc822" and part.encoding not in ("base64", "quoted-printable"):
            part.pieces = [self.part(head.body_start, end, depth + 1, "text/plain")]
        else:
            part.pieces = [Span(self._content, head.body_start, end)]
        return part

    def _split(self, container: Part, end: int, depth: int) -> list[Span | Part]:
        default_type = "message/rfc822" if container.content_type == "multipart/digest" else "text/plain"
        content, position = self._content, container.head.body_start
        pieces: list[Span | Part] = []
        for line_feed, rest in self._delimiters(container.boundary, position, end):
            if pieces:
                # RFC 2046 5.1.1: the line end before a delimiter belongs to the delimiter.
                part_end = max(position, line_feed - content.endswith(b"\r", 0, line_feed))
                pieces.append(self.part(position, part_end, depth + 1, default_type))
                position = part_end
            if rest[1]:
                return [*pieces, Span(content, position, end)]
            pieces.append(Span(content, position, rest.end()))
            position = rest.end()
        if not pieces:
            return [Span(content, position, end)]
        return [*pieces, self.part(position, end, depth + 1, default_type)]

    def _delimiters(self, boundary: bytes, start: int, end: int) -> Iterator[tuple[int, re.Match[bytes]]]:
        """The line feed before each, and the rest of its line. A body always follows a line feed."""
        opening = b"\n--" + boundary
        # What the end of a window cuts short may be a delimiter too.
        likely = re.compile(re.escape(opening) + rb"(?=-{0,2}+[ \t]*+\r?(?:\n|\Z))")
        for window in range(start - 1, end, SLICE_BYTES):
            for match in likely.finditer(self._content, window, min(end, window + SLICE_BYTES + len(opening) - 1)):
                if rest := _AFTER_BOUNDARY.match(self._content, match.end(), end):
                    yield match.start(), rest
