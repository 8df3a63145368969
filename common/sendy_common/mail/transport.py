"""Makes a message fit to travel by SMTP, changing only the parts that could not travel as they are."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator

from sendy_common.mail.headers import MAX_LINE_BYTES, Field, fits, fold
from sendy_common.mail.parts import Part, decode_base64, parse
from sendy_common.mail.slicing import Span, joined, slices, substituted, to_crlf, to_lf
from sendy_common.mail.words import encoded_words

_BASE64_LINE_BYTES = 57  # which make 76 characters
_TIGHT_LIST = re.compile(rb"(?<=[>,;])(?=[^ \t,;])")
_LONG_LINE = re.compile(rb"^([^\r\n]{%d})[^\r\n]+" % MAX_LINE_BYTES, re.MULTILINE)
_EIGHT_BIT = bytes(range(128, 256))


def make_sendable(content: bytes, *, eight_bit: bool = True) -> bytes:
    """Returns the message with CRLF line ends, no line over 998 bytes, and no NUL or bare CR."""
    if not can_travel(content, eight_bit):
        content = joined(_rewrite(parse(content), eight_bit, is_message=True))
    return content if content.endswith(b"\r\n") else content + b"\r\n"


def spoils_signature(content: bytes, *, eight_bit: bool = True) -> bool:
    """Whether `make_sendable` would change what an S/MIME or OpenPGP signature covers (RFC 1847 2.1). Line ends do
    not count, since text is signed with CRLF."""
    for container in parse(content).walk():
        signed = next((piece for piece in container.pieces if isinstance(piece, Part)), None)
        for part in signed.walk() if signed and container.content_type == "multipart/signed" else ():
            texts = (text for piece in part.pieces if isinstance(piece, Span) for text in _text(part, piece))
            if not (can_travel(to_crlf(part.head.block), True) and all(can_travel(text, eight_bit) for text in texts)):
                return True
    return False


def dot_stuffed(content: bytes) -> Iterator[bytes]:
    """A sendable message in slices, as DATA carries it (RFC 5321 4.5.2), without the final dot."""
    for lines in slices(content):
        yield (b"\n" + lines).replace(b"\n.", b"\n..")[1:]


def encode_base64(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        data = rest + piece
        cut = len(data) - len(data) % _BASE64_LINE_BYTES
        yield base64.encodebytes(data[:cut]).replace(b"\n", b"\r\n")
        rest = data[cut:]
    yield base64.encodebytes(rest).replace(b"\n", b"\r\n")


def encode_quoted_printable(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """For text with CRLF line ends and no bare CR."""
    unfinished = b""
    for piece in pieces:
        lines, line_feed, unfinished = binascii.b2a_qp(binascii.a2b_qp(unfinished) + to_lf(piece)).rpartition(b"\n")
        yield (lines + line_feed).replace(b"\n", b"\r\n")
    yield unfinished


def can_travel(content: bytes, eight_bit: bool) -> bool:
    return all(
        piece.count(b"\n") == piece.count(b"\r") == piece.count(b"\r\n")
        and b"\0" not in piece
        and fits(piece)
        and (eight_bit or piece.isascii())
        for piece in slices(content)
    )


def _rewrite(part: Part, eight_bit: bool, *, is_message: bool) -> Iterator[bytes]:
    block = to_crlf(part.head.block)
    if not can_travel(block, True):
        block = joined(map(_fit_header, part.head.find()))
    body = part.body
    if body is None or part.boundary:
        yield block + to_crlf(part.separator)
        for piece in part.pieces:
            if isinstance(piece, Part):
                yield from _rewrite(piece, eight_bit, is_message=not part.boundary)
            else:
                yield from _fit_filler(piece, eight_bit)
    elif all(can_travel(piece, eight_bit) for piece in _text(part, body)):
        yield block + to_crlf(part.separator)
        yield from _text(part, body)
    else:
        head = part.head._replace(block=block)
        yield head.without("content-transfer-encoding") + b"Content-Transfer-Encoding: base64\r\n"
        yield b"MIME-Version: 1.0\r\n\r\n" if is_message and not head.first_value("mime-version") else b"\r\n"
        yield from encode_base64(_decoded(part, body))


def _text(part: Part, body: Span) -> Iterator[bytes]:
    return body.slices() if part.is_binary else map(to_crlf, body.slices())


def _decoded(part: Part, body: Span) -> Iterator[bytes]:
    if part.encoding == "quoted-printable":
        for data in map(binascii.a2b_qp, map(to_crlf, body.slices(whole_lines=True))):
            yield from slices(data)
    elif part.encoding == "base64" and (decoded := decode_base64(body)) is not None:
        yield from slices(decoded)
    else:
        yield from _text(part, body)


def _fit_header(field: Field) -> bytes:
    raw = to_crlf(field.raw)
    if can_travel(raw, True):
        return raw
    name = field.raw.partition(b":")[0].strip().decode()[:200]
    value = field.value.replace(b"\r", b" ").replace(b"\0", b" ")
    # Folding at spaces changes nothing. Nor does a space between the items of a list.
    raw = _folded(name, value)
    if not fits(raw) and field.name in ("to", "cc", "reply-to", "references", "in-reply-to", "list-unsubscribe"):
        raw = _folded(name, substituted(_TIGHT_LIST, lambda _: b" ", value))
    return raw if fits(raw) else fold(name, encoded_words(value.decode(errors="replace"))).encode()


def _folded(name: str, value: bytes) -> bytes:
    return fold(name, value.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _fit_filler(filler: Span, eight_bit: bool) -> Iterator[bytes]:
    """Delimiters with the preamble or epilogue, which no reader shows, so lines may simply be cut."""
    begun = b""  # the line that the last slice ended in
    for piece in filler.slices():
        lines = begun + piece.translate(None, b"\r\0").replace(b"\n", b"\r\n")
        if not fits(lines):
            lines = _LONG_LINE.sub(rb"\1", lines)
        yield lines[len(begun) :].translate(None, b"" if eight_bit else _EIGHT_BIT)
        begun = lines.rpartition(b"\n")[2]
