"""Work on a message goes in slices. One call on all of a large one would keep the interpreter from every other
thread, and a split or a substitution can take fifty times the memory of its input."""

import io
from collections.abc import Iterable, Iterator

SLICE_BYTES = 64 * 1024


def slices(content: bytes, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Whole lines, unless a line is longer than a slice. A CRLF is never parted."""
    end = len(content) if end is None else end
    while end - start > SLICE_BYTES:
        cut = content.rfind(b"\n", start, start + SLICE_BYTES + 1) + 1 or start + SLICE_BYTES
        yield content[start:cut]
        start = cut
    if start < end:
        yield content[start:end]


def joined(pieces: Iterable[bytes | memoryview]) -> bytes:
    """Unlike `bytes.join`, it never holds the pieces and the result at once."""
    whole = io.BytesIO()
    for piece in pieces:
        whole.write(piece)
    return whole.getvalue()


def to_lf(piece: bytes) -> bytes:
    return piece.replace(b"\r\n", b"\n")


def to_crlf(piece: bytes) -> bytes:
    return to_lf(piece).replace(b"\n", b"\r\n")
