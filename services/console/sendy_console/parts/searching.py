"""Search text as people paste it."""

import re
from urllib.parse import unquote

_IN_BRACKETS = re.compile(r"<([^<>]+)>")
_MAILTO = re.compile(r"mailto:([^?\s]*)\S*", re.IGNORECASE)
WRAPPING = " \t\u00a0\u200b\ufeff,;.'\"“”‘’<>()[]"


def bare(text: str) -> str:
    """Without the name, `mailto:`, quotes or punctuation that came along with an address or id."""
    if "@" in text and (brackets := _IN_BRACKETS.search(text)):
        text = brackets[1]
    if link := _MAILTO.search(text):
        text = unquote(link[1])
    if '"@' in text:  # a quoted local part
        return text.strip(" ,;")
    return next((word for word in text.split() if "@" in word), text).strip(WRAPPING)


def fragment(text: str) -> str:
    """Like `bare`, for a search by any part of an address. There the dot in `.edu` or `ada.` is meant."""
    return bare(text) if "@" in text else re.sub(r"^\*", "", text.strip(WRAPPING.replace(".", ""))) or text
