"""Work on a message goes in slices. One call on all of a large one would keep the interpreter from every other
thread, and a split or a substitution can take fifty times the memory of its input."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

SLICE_BYTES = 64 * 1024


def slices(content: bytes, start: int = 0, end: int | None = None, *, whole_lines: bool = False) -> Iterator[bytes]:
    """Each ends with a line, but a line longer than a slice is cut unless `whole_lines`. A CRLF is never parted."""
    end = len(content) if end is None else end
    while start < end:
        cut = end
        if end - start > SLICE_BYTES:
            cut = content.rfind(b"\n", start, start + SLICE_BYTES + 1) + 1
        if not cut:
            cut = (content.find(b"\n", start, end) + 1 or end) if whole_lines else start + SLICE_BYTES
        yield content[start:cut]
        start = cut


class Span(NamedTuple):
    """A stretch of a message, not copied out of it."""

    content: bytes
    start: int
    end: int

    @property
    def view(self) -> memoryview:
        return memoryview(self.content)[self.start : self.end]

    def slices(self, *, whole_lines: bool = False) -> Iterator[bytes]:
        return slices(self.content, self.start, self.end, whole_lines=whole_lines)


def joined(pieces: Iterable[bytes]) -> bytes:
    """Unlike `bytes.join`, it never holds the pieces and the result at once."""
    whole = io.BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()


def substituted(pattern: re.Pattern[bytes], replace: Callable[[re.Match[bytes]], bytes], text: bytes) -> bytes:
    """`pattern.sub`, without its 200 bytes for every match. For text no longer than a header block."""
    result, position = io.BytesIO(), 0
    for match in pattern.finditer(text):
        result.write(text[position : match.start()] + replace(match))
        position = match.end()
    result.write(text[position:])
    return result.getvalue()


def to_lf(piece: bytes) -> bytes:
    return piece.replace(b"\r\n", b"\n")


def to_crlf(piece: bytes) -> bytes:
    return to_lf(piece).replace(b"\n", b"\r\n")
