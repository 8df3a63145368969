"""What the services must agree on about streams."""

import re

from sendy_common.errors import bad_field
from sendy_common.fields import quoted

DEFAULT_STREAM = "default"
ALL_STREAMS = "*"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def is_stream_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def stream_name(field: str, text: str) -> str:
    """The name as it is stored."""
    if not is_stream_name(text := text.strip()):
        raise bad_field(
            field,
            f"is {quoted(text)}, but a stream's name is 1 to 64 letters, digits, `-`, `_` and `.`, "
            "starting with a letter or digit.",
        )
    return text.lower()
