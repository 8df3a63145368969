"""Search text as people paste it."""

import re
import unicodedata
from urllib.parse import unquote

_IN_BRACKETS = re.compile(r"<([^<>]+)>")
_MAILTO = re.compile(r"mailto:([^?\s]*)\S*", re.IGNORECASE)
_WRAPPING = " \t\u00a0\u200b\ufeff,;.'\"“”‘’<>()[]"
_LABEL = re.compile(r"[^.@]+")


def bare(text: str) -> str:
    """Without the name, `mailto:`, quotes or punctuation that came along with an address or id."""
    if "@" in text and (brackets := _IN_BRACKETS.search(text)):
        text = brackets[1]
    if link := _MAILTO.search(text):
        text = unquote(link[1])
    if '"@' in text:  # a quoted local part
        return text.strip(" ,;")
    return next((word for word in text.split() if "@" in word), text).strip(_WRAPPING)


def with_ascii_domain(text: str) -> str:
    """As addresses are stored. Text with no `@` is taken for a part of a domain."""
    local_part, at_sign, domain = unicodedata.normalize("NFC", text.lower()).rpartition("@")
    return local_part + at_sign + _LABEL.sub(_ascii_label, domain)


def _ascii_label(label: re.Match[str]) -> str:
    return label[0] if label[0].isascii() else "xn--" + label[0].encode("punycode").decode()
