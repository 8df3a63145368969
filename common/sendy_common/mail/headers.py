"""Reading a header block without changing a byte of it, and writing headers that read back the same."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from sendy_common.errors import invalid
from sendy_common.mail.slicing import substituted, to_lf
from sendy_common.mail.words import encoded_words

MAX_HEADER_BYTES = 256 * 1024
MAX_LINE_BYTES = 998  # RFC 5322 2.1.1
FOLD_AT = 76  # RFC 2047 2: the limit for a line with encoded words, and under RFC 5322's 78

_AFTER_NAME = rb"[ \t]*+:[^\n]*+(?:\n[ \t][^\n]*+)*+\n?"
_ANY_NAME = "[!-9;-~]++"
_BLOCK = re.compile(b"(?:%b%b)*+" % (_ANY_NAME.encode(), _AFTER_NAME))
_MBOX_LINE = re.compile(rb"From +[^\s:][^\n]*\n")
_BLANK_LINE = re.compile(rb"\r?\n")
_WORDS = re.compile(r"[ \t]*[^ \t]+(?:[ \t]+\Z)?")


class Field(NamedTuple):
    name: str  # in lower case
    raw: bytes  # whole, with its line end

    @property
    def value(self) -> bytes:
        """Unfolded and trimmed."""
        return self.raw.partition(b":")[2].replace(b"\r\n", b"").replace(b"\n", b"").strip(b" \t")


class Head(NamedTuple):
    """Fields are found when they are asked for, as a list of short ones takes fifty times their size.
    `names` is a regular expression for whole names, in any letter case."""

    block: bytes  # the fields, without the blank line
    body_start: int
    well_formed: bool  # false if a line that is no header came before the blank line

    def find(self, names: str = _ANY_NAME) -> Iterator[Field]:
        return (Field(match[1].decode().lower(), match[0]) for match in field_pattern(names).finditer(self.block))

    def first_value(self, name: str) -> bytes:
        return next((field.value for field in self.find(name)), b"")

    def without(self, names: str) -> bytes:
        """The block, less these fields."""
        return substituted(field_pattern(names), lambda _: b"", self.block)

    def unfolded(self) -> bytes:
        """One line for each field, each with a bare LF at its end."""
        lines = to_lf(self.block).replace(b"\n ", b" ").replace(b"\n\t", b"\t")
        return lines + b"\n" if lines and not lines.endswith(b"\n") else lines


@cache
def field_pattern(names: str = _ANY_NAME) -> re.Pattern[bytes]:
    """Matches a whole field in a header block. Its one group is the name."""
    return re.compile(b"^(%b)%b" % (names.encode(), _AFTER_NAME), re.IGNORECASE | re.MULTILINE)


def read_head(content: bytes, max_bytes: int = MAX_HEADER_BYTES, *, start: int = 0, end: int | None = None) -> Head:
    end = len(content) if end is None else end
    block = _BLOCK.match(content, start, min(end, start + max_bytes + 1))
    assert block
    if block.end() - start > max_bytes:
        raise invalid(f"The headers are larger than {max_bytes // 1024} KB. Shorten them.")
    if blank := _BLANK_LINE.match(content, block.end(), end):
        return Head(block[0], blank.end(), True)
    return Head(block[0], block.end(), block.end() == end)


def without_fields(content: bytes, names: str) -> bytes:
    """The message less the top-level fields whose names match. It is copied only if it has one."""
    head = read_head(content, len(content))
    kept = head.without(names)
    return content if len(kept) == len(head.block) else b"".join((kept, memoryview(content)[len(head.block) :]))


def without_mbox_line(content: bytes) -> bytes:
    """A message that was saved to a file often starts with `From `, which is not a header."""
    match = _MBOX_LINE.match(content)
    return content[match.end() :] if match else content


def fold(name: str, value: str) -> str:
    """A header with its line end, folded only at white space that is already there."""
    if len(name) + len(value) + 2 <= FOLD_AT:
        return f"{name}: {value}\r\n"
    lines, line = [], f"{name}:"
    for index, match in enumerate(_WORDS.finditer(" " + value.rstrip(" \t"))):
        word = match[0]
        # The first word stays beside the name: some readers take a fold there for part of the value.
        if index and len(line) + len(word) > FOLD_AT:
            lines.append(line)
            line = ""
        line += word
    return "\r\n".join([*lines, line, ""])


def fits(lines: bytes) -> bool:
    """Whether every line is short enough, given CRLF line ends."""
    position = 0
    while len(lines) - position > MAX_LINE_BYTES:
        end = lines.rfind(b"\r\n", position, position + MAX_LINE_BYTES + 2)
        if end < 0:
            return False
        position = end + 2
    return True


def text_header(name: str, text: str) -> str:
    """An unstructured header that decodes to exactly this text, even if the text looks encoded."""
    if text.isascii() and "=?" not in text and text == text.strip():
        header = fold(name, text)
        if fits(header.encode()):
            return header
    return fold(name, encoded_words(text))
