"""Adds to a text file's type what mail programs need to read it, from the file itself."""

import codecs
import re

from sendy_common.mail.slicing import slices

_CALENDARS = ("text/calendar", "application/ics")
_CALENDAR_HEAD_BYTES = 256 * 1024
_FOLD = re.compile(rb"\r?\n[ \t]")  # RFC 5545 3.1
_METHOD = re.compile(rb"^METHOD(?:;[^:\r\n]*)?:[ \t]*([A-Z0-9-]{1,40})[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)


def completed(content_type: str, content: bytes) -> str:
    """What the sender declared stays."""
    kind = content_type.partition(";")[0].strip().lower()
    if not (kind.startswith("text/") or kind in _CALENDARS):
        return content_type
    if not _has(content_type, "charset") and (kind in _CALENDARS or not content.isascii()):
        content_type += f"; charset={charset}" if (charset := _charset(content)) else ""
    # RFC 6047 2.4. Without it an invitation is a mere file, with no buttons to answer it.
    if kind in _CALENDARS and not _has(content_type, "method"):
        method = _METHOD.search(_FOLD.sub(b"", content[:_CALENDAR_HEAD_BYTES]))
        content_type += f"; method={method[1].decode().upper()}" if method else ""
    return content_type


def _has(content_type: str, parameter: str) -> bool:
    return re.search(f"; *{parameter}=", content_type, re.IGNORECASE) is not None


def _charset(content: bytes) -> str:
    """Empty if it could only be guessed."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for piece in slices(content):
            decoder.decode(piece)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return ""
    return "utf-8"
