"""Encoded words (RFC 2047), which carry any text in a header, and the names that stand before addresses."""

import base64
import binascii
import re
from encodings import normalize_encoding
from encodings.aliases import aliases
from itertools import groupby

from sendy_common.mail.slicing import substituted

MAX_WORD_BYTES = 700  # of text, which still fits on one line as one encoded word

_WORD = re.compile(rb"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?([BbQq])\?([^?]*+)\?=")
_RUN_OF_WORDS = re.compile(rb"%b(?:\s*+%b)*+" % ((_WORD.pattern.replace(b"([", b"(?:["),) * 2))
_CODECS = {*aliases.values(), "koi8_u", "cp874"}
_WHOLE_CHARACTERS = re.compile(rb".{1,39}(?![\x80-\xbf])", re.DOTALL)
_ATOMS = re.compile(r"[\w!#$%&'*+/^`{|}~-]+( [\w!#$%&'*+/^`{|}~-]+)*", re.ASCII)
NAMED = re.compile(r"(.*)<([^<>]*)>")
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"')


def encoded_word(text: str) -> str:
    return f"=?utf-8?b?{base64.b64encode(text.encode()).decode()}?="


def encoded_words(text: str) -> str:
    """RFC 2047 5: each word holds whole characters. 39 bytes leave room for `Subject: ` on the line."""
    return " ".join(encoded_word(piece[0].decode()) for piece in _WHOLE_CHARACTERS.finditer(text.encode()))


def decode_words(text: str) -> str:
    """The text with its encoded words read (RFC 2047 6). One that cannot be read stays as it is, and the result
    may hold control characters."""
    return substituted(_RUN_OF_WORDS, _decoded_run, text.encode(errors="replace")).decode() if "=?" in text else text


def _decoded_run(run: re.Match[bytes]) -> bytes:
    """Neighbours are joined before they are decoded, since some writers part a character between two."""
    text = bytearray()
    for charset, words in groupby(_WORD.finditer(run[0]), lambda word: word[1].lower()):
        data = bytearray()
        for word in words:
            try:
                is_q = word[2] in b"Qq"
                data += binascii.a2b_qp(word[3], header=True) if is_q else binascii.a2b_base64(word[3] + b"==")
            except binascii.Error:
                data += word[0]
        text += decode_text(data, charset.decode()).encode(errors="replace")
    return bytes(text)


def decode_text(data: bytes | bytearray, charset: str) -> str:
    """An unknown charset is read as UTF-8."""
    # Python remembers every name that it is asked for, and has slow codecs that are no charsets, like punycode.
    name = normalize_encoding(charset[:40].lower())
    try:
        return data.decode(aliases.get(name) or (name if name in _CODECS else "utf-8"), "replace")
    except (LookupError, RuntimeError):  # the ISO-2022 codecs raise the second on some escapes
        return data.decode(errors="replace")


def split_name(text: str) -> tuple[str, str] | None:
    """`Name <address>` as people write it: the name as it is meant to show, and what the brackets hold."""
    if not (match := NAMED.fullmatch(text)):
        return None
    name = match[1].strip()
    if inner := QUOTED.fullmatch(name):
        name = re.sub(r"\\(.)", r"\1", inner[1])
    return decode_words(name).strip(), match[2].strip()


def with_name(name: str, address: str) -> str:
    """`Name <address>` as a header must have it (RFC 5322 3.4), for a name of up to `MAX_WORD_BYTES`."""
    if not name:
        return f"<{address}>"
    if not name.isascii() or "=?" in name or len(name) > 400 or not name.replace("\t", " ").isprintable():
        # One word, however long: readers disagree on whether a space stands between two in a name.
        name = encoded_word(name)
    elif not _ATOMS.fullmatch(name):
        name = '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
    gap = " " if len(name) + len(address) < 64 else "\r\n "
    return f"{name}{gap}<{address}>"
