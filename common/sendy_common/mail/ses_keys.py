"""Which DKIM keys Amazon SES can be given."""

import re

MAX_BITS = 2048

_SELECTOR = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", re.IGNORECASE)


def why_ses_refuses(selector: str, bits: int) -> str:
    """A sentence, or nothing if SES takes the key."""
    if bits > MAX_BITS:
        return f"Amazon SES takes DKIM keys of up to {MAX_BITS} bits, and this one has {bits}."
    if not _SELECTOR.fullmatch(selector):
        return "Amazon SES takes only a selector of letters and digits, with hyphens between them."
    return ""
