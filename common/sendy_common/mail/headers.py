"""Reading a header block without changing a byte of it, and writing headers that read back the same."""

import base64
import re
from collections.abc import Iterable
from typing import NamedTuple

from sendy_common.errors import invalid

MAX_HEADER_BYTES = 256 * 1024
MAX_LINE_BYTES = 998  # RFC 5322 2.1.1
FOLD_AT = 76  # RFC 2047 2: the limit for a line with encoded words, and under RFC 5322's 78

_FIELD = re.compile(rb"([!-9;-~]+)[ \t]*:[^\n]*(?:\n[ \t][^\n]*)*\n?")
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
    fields: list[Field]
    body_start: int
    well_formed: bool  # false if a line that is no header came before the blank line


def read_head(content: bytes, max_bytes: int = MAX_HEADER_BYTES) -> Head:
    fields = []
    position = 0
    while match := _FIELD.match(content, position, max_bytes + 1):
        fields.append(Field(match[1].decode().lower(), match[0]))
        position = match.end()
    if position > max_bytes:
        raise invalid(f"The headers are larger than {max_bytes // 1024} KB. Shorten them.")
    if blank := _BLANK_LINE.match(content, position):
        return Head(fields, blank.end(), True)
    return Head(fields, position, position == len(content))


def without_mbox_line(content: bytes) -> bytes:
    """A message that was saved to a file often starts with `From `, which is not a header."""
    match = _MBOX_LINE.match(content)
    return content[match.end() :] if match else content


def values(fields: Iterable[Field], name: str) -> list[bytes]:
    return [field.value for field in fields if field.name == name]


def first_value(fields: Iterable[Field], name: str) -> bytes:
    return next((field.value for field in fields if field.name == name), b"")


def fold(name: str, value: str) -> str:
    """A header with its line end, folded only at white space that is already there."""
    if len(name) + len(value) + 2 <= FOLD_AT:
        return f"{name}: {value}\r\n"
    lines = [f"{name}:"]
    for index, word in enumerate(_WORDS.findall(" " + value.rstrip(" \t"))):
        # The first word stays beside the name: some readers take a fold there for part of the value.
        if index and len(lines[-1]) + len(word) > FOLD_AT:
            lines.append(word)
        else:
            lines[-1] += word
    return "\r\n".join(lines) + "\r\n"


def fits(header: bytes) -> bool:
    return len(header) <= MAX_LINE_BYTES or max(map(len, header.split(b"\r\n"))) <= MAX_LINE_BYTES


def encoded_word(text: str) -> str:
    return f"=?utf-8?b?{base64.b64encode(text.encode()).decode()}?="


def encoded_words(text: str) -> str:
    """RFC 2047 5: each word holds whole characters. 39 bytes leave room for `Subject: ` on the line."""
    pieces = [""]
    for character in text:
        if len((pieces[-1] + character).encode()) > 39:
            pieces.append("")
        pieces[-1] += character
    return " ".join(map(encoded_word, pieces))


def text_header(name: str, text: str) -> str:
    """An unstructured header that decodes to exactly this text, even if the text looks encoded."""
    if text.isascii() and "=?" not in text and text == text.strip():
        header = fold(name, text)
        if fits(header.encode()):
            return header
    return fold(name, encoded_words(text))
