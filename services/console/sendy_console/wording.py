"""The API's refusals, in the words of the console's forms."""

import re

# By the API's name for a field. Any other name that starts a sentence is spelt out as it is.
_LABELS = {"url": "URL", "html": "HTML", "low_at": "low-credit level", "expires_at": "expiry date", "cursor": "page"}
_FIELD = re.compile(r"(^|(?<=\. )|(?<=\b[Tt]his ))`([a-z][a-z_]*)`(?= )")


def plain(message: str) -> str:
    return _FIELD.sub(_label, message)


def _label(field: re.Match[str]) -> str:
    label = _LABELS.get(field[2], field[2].replace("_", " "))
    return label if field.string[: field.start()].lower().endswith("this ") else f"The {label}"
