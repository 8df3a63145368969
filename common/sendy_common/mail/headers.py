"""Reading a header block without changing a byte of it, and writing headers that read back the same."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator
from encodings import normalize_encoding
from encodings.aliases import aliases
from functools import cache
from itertools import groupby
from typing import NamedTuple

from sendy_common.errors import invalid

MAX_HEADER_BYTES = 256 * 1024
MAX_LINE_BYTES = 998  # RFC 5322 2.1.1
FOLD_AT = 76  # RFC 2047 2: the limit for a line with encoded words, and under RFC 5322's 78

_AFTER_NAME = rb"[ \t]*+:[^\n]*+(?:\n[ \t][^\n]*+)*+\n?"
_ANY_NAME = "[!-9;-~]++"
_BLOCK = re.compile(b"(?:%b%b)*+" % (_ANY_NAME.encode(), _AFTER_NAME))
_MBOX_LINE = re.compile(rb"From +[^\s:][^\n]*\n")
_BLANK_LINE = re.compile(rb"\r?\n")
_ENCODED_WORD = re.compile(r"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?([bq])\?([^?]*+)\?=", re.ASCII | re.IGNORECASE)
_ENCODED_WORDS = re.compile(
    rf"{_ENCODED_WORD.pattern}(?:\s*+{_ENCODED_WORD.pattern})*+".replace("([", "(?:["), re.ASCII | re.IGNORECASE
)
_CODECS = {*aliases.values(), "koi8_u", "cp874"}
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

    @property
    def fields(self) -> list[Field]:
        return list(self.find())

    def find(self, names: str = _ANY_NAME) -> Iterator[Field]:
        return (Field(match[1].decode().lower(), match[0]) for match in field_pattern(names).finditer(self.block))

    def first_value(self, name: str) -> bytes:
        return next((field.value for field in self.find(name)), b"")

    def without(self, names: str) -> bytes:
        """The block, less these fields."""
        kept, position = bytearray(), 0
        for match in field_pattern(names).finditer(self.block):
            kept += self.block[position : match.start()]
            position = match.end()
        return bytes(kept) + self.block[position:]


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


def decode_words(text: str) -> str:
    """The text with its encoded words read (RFC 2047 6). One that cannot be read stays as it is, and the result
    may hold any character."""
    return _ENCODED_WORDS.sub(_decoded_run, text) if "=?" in text else text


def _decoded_run(run: re.Match[str]) -> str:
    """Neighbours are joined before they are decoded, since some writers part a character between two."""
    texts = []
    try:
        for charset, words in groupby(_ENCODED_WORD.finditer(run[0]), lambda word: word[1].lower()):
            data = b"".join(
                binascii.a2b_qp(word[3], header=True) if word[2] in "qQ" else binascii.a2b_base64(word[3] + "==")
                for word in words
            )
            texts.append(data.decode(_codec(charset), "replace"))
    except (ValueError, LookupError):
        return run[0]
    return "".join(texts).encode(errors="replace").decode()


def _codec(charset: str) -> str:
    """Python remembers every name that it is asked for, and has slow codecs that are no charsets, like punycode."""
    name = normalize_encoding(charset)
    return aliases.get(name) or (name if name in _CODECS else "utf-8")


def text_header(name: str, text: str) -> str:
    """An unstructured header that decodes to exactly this text, even if the text looks encoded."""
    if text.isascii() and "=?" not in text and text == text.strip():
        header = fold(name, text)
        if fits(header.encode()):
            return header
    return fold(name, encoded_words(text))
