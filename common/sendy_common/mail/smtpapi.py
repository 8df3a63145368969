"""SendGrid's `X-SMTPAPI` header can replace a message's recipients, who would be neither charged nor checked.
Any relay may lead to SendGrid, so such a header is refused whatever the provider."""

import re
from collections.abc import Iterable

from sendy_common.errors import SendyError, bad_field
from sendy_common.mail.slicing import substituted
from sendy_common.mail.words import decode_words

NAME = "x[-_]smtpapi"

# Readers differ on where a fold leaves a space, and mailers cut the JSON anywhere, so white space counts for nothing.
_IGNORED = bytes(range(33))
_ESCAPE = re.compile(rb"\\u00([0-7][0-9a-f])|\\.", re.IGNORECASE)
# A bracket, or a string or word. If that is a member's name, its colon follows, and its value if that is empty.
_TOKEN = re.compile(rb"""[][{}]|(?:"([^"]*+)"|'([^']*+)'|(\w++))(:(?:\[\]|null)?)?""")


def refusal(headers: Iterable[tuple[str, str]]) -> SendyError | None:
    """Takes names and values. The values of repeated headers are read apart and also joined."""
    values = [value for name, value in headers if re.fullmatch(NAME, name, re.IGNORECASE)]
    if len(values) > 1:
        values.append(" ".join(values))
    if any(_names_recipients(reading) for value in values for reading in {value, decode_words(value)}):
        return bad_field(
            "X-SMTPAPI",
            "names recipients, whom Sendy could neither check nor count. Remove its `to`, `cc` and `bcc`, "
            "and give each address as a recipient of the message.",
        )
    return None


def _names_recipients(value: str) -> bool:
    """Looser than a JSON parser, so that what a lenient reader would make of broken JSON is caught too."""
    text = value.encode("ascii", "ignore").translate(None, _IGNORED)
    depth = 0
    for token in _TOKEN.finditer(substituted(_ESCAPE, _unescaped, text).lower()):
        depth += (token[0] in b"[{") - (token[0] in b"]}")
        if depth <= 1 and token[4] == b":" and (token[1] or token[2] or token[3]) in (b"to", b"cc", b"bcc"):
            return True
    return False


def _unescaped(escape: re.Match[bytes]) -> bytes:
    """A letter stays a letter. Nothing else may, or an escaped quote would end its string."""
    character = bytes([int(escape[1], 16)]) if escape[1] else b""
    return character if character.isalpha() else b"_"
