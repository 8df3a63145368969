"""Makes a message fit to travel by SMTP, changing only the parts that could not travel as they are."""

import base64
import binascii
import re
from collections.abc import Iterator

from sendy_common.mail.headers import MAX_LINE_BYTES, Field, encoded_words, first_value, fits, fold
from sendy_common.mail.parts import Part, parse, to_crlf
from sendy_common.mail.slicing import slices

# Work on a large message goes in slices, because one long call would keep other threads waiting.
_SLICE_BYTES = 57 * 4096
_TIGHT_LIST = re.compile(r"(?<=[>,;])(?=[^ \t,;])")


def make_sendable(content: bytes, *, eight_bit: bool = True) -> bytes:
    """Returns the message with CRLF line ends, no line over 998 bytes, and no NUL or bare CR."""
    if not can_travel(content, eight_bit):
        content = b"".join(_rewrite(parse(content), eight_bit, is_message=True))
    return content if content.endswith(b"\r\n") else content + b"\r\n"


def dot_stuffed(content: bytes) -> Iterator[bytes]:
    """A sendable message in slices, as DATA carries it (RFC 5321 4.5.2), without the final dot."""
    for lines in slices(content):
        yield (b"\n" + lines).replace(b"\n.", b"\n..")[1:]


def encode_base64(data: bytes) -> bytes:
    lines = (base64.encodebytes(data[at : at + _SLICE_BYTES]) for at in range(0, len(data), _SLICE_BYTES))
    return b"".join(piece.replace(b"\n", b"\r\n") for piece in lines)


def encode_quoted_printable(text: bytes) -> bytes:
    """For text with CRLF line ends and no bare CR."""
    return binascii.b2a_qp(text.replace(b"\r\n", b"\n")).replace(b"\n", b"\r\n")


def has_long_line(content: bytes) -> bool:
    position = 0
    while len(content) - position > MAX_LINE_BYTES:
        end = content.rfind(b"\r\n", position, position + MAX_LINE_BYTES + 2)
        if end < 0:
            return True
        position = end + 2
    return False


def can_travel(content: bytes, eight_bit: bool) -> bool:
    for at in range(0, len(content), _SLICE_BYTES):
        end = at + _SLICE_BYTES
        line_feeds, returns = content.count(b"\n", at, end), content.count(b"\r", at, end)
        pairs = content.count(b"\r\n", at, end + 1)
        # A pair is counted in the slice that has its CR, though its LF may be in the next.
        line_feeds += content.startswith(b"\r\n", end - 1) - (at > 0 and content.startswith(b"\r\n", at - 1))
        if not line_feeds == returns == pairs:
            return False
    return b"\0" not in content and not has_long_line(content) and (eight_bit or content.isascii())


def _rewrite(part: Part, eight_bit: bool, *, is_message: bool) -> list[bytes]:
    fields = [Field(field.name, _fit_header(field)) for field in part.fields]
    separator = to_crlf(part.separator)
    body = part.body
    if body is None or part.boundary:
        pieces: list[bytes] = []
        for piece in part.pieces:
            if isinstance(piece, Part):
                pieces += _rewrite(piece, eight_bit, is_message=not part.boundary)
            else:
                pieces.append(_fit_filler(piece, eight_bit))
        return [*(field.raw for field in fields), separator, *pieces]

    # In a binary part a line feed is data, not a line end.
    text = body if part.encoding == "binary" and not part.content_type.startswith("text/") else to_crlf(body)
    if can_travel(text, eight_bit):
        return [*(field.raw for field in fields), separator, text]
    part.pieces = [text]
    added = b"Content-Transfer-Encoding: base64\r\n"
    if is_message and not first_value(fields, "mime-version"):
        added += b"MIME-Version: 1.0\r\n"
    kept = (field.raw for field in fields if field.name != "content-transfer-encoding")
    return [*kept, added, b"\r\n", encode_base64(part.decoded())]


def _fit_header(field: Field) -> bytes:
    raw = to_crlf(field.raw)
    if can_travel(raw, True):
        return raw
    name = field.raw.partition(b":")[0].strip().decode()[:200]
    value = field.value.replace(b"\r", b" ").replace(b"\0", b" ").decode(errors="surrogateescape")
    # Folding at spaces changes nothing. Nor does a space between the items of a list.
    is_list = field.name in ("to", "cc", "reply-to", "references", "in-reply-to", "list-unsubscribe")
    for candidate in (value, _TIGHT_LIST.sub(" ", value) if is_list else value):
        raw = fold(name, candidate).encode(errors="surrogateescape")
        if fits(raw):
            return raw
    return fold(name, encoded_words(value.encode(errors="surrogateescape").decode(errors="replace"))).encode()


def _fit_filler(filler: bytes, eight_bit: bool) -> bytes:
    """Delimiters with the preamble or epilogue, which no reader shows, so lines may simply be cut."""
    lines = to_crlf(filler).split(b"\r\n")
    filler = b"\r\n".join(line.translate(None, b"\r\0")[:MAX_LINE_BYTES] for line in lines)
    return filler if eight_bit else filler.decode("ascii", "ignore").encode()
