"""The API's messages, in the words of the console's forms."""

import re

# By the API's name for a field. Any other name is spelt out as it is.
_LABELS = {
    "url": "URL",
    "html": "HTML",
    "low_at": "low-credit level",
    "expires_at": "expiry date",
    "domains": "list of domains",
    "events": "list of events",
    "to": "recipient",
    "from": "sender",
    "account_id": "account",
    "dkim_selector": "selector",
    "dkim_private_key": "private key",
    "delivery_status": "status",
}
# A name that begins a sentence, or follows a word that leads to a field and not to a value.
_FIELD = re.compile(r"(^|\. |\b(?:[Tt]his|The|its|a|no) |\bof (?=`url`))`([a-z][a-z_]*)`(?! is in use)")

# What only a programmer could use, and what libraries said.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^`cursor` .*", "This link to a page of the list is damaged. Open the list again."),
        (r"Give the `account_id` of another", "Choose another"),
        (r"Set its `enabled` to true", "Turn it on"),
        (r"^`\w+` is not an email address: (.+?['\"])\. (?=Before the @)", r"\1 is not an email address. "),
        (r"^`\w+` is not an email address: (.+?['\"])\. .*", r"\1 is not an email address, such as ada@example.org."),
        (r"\[SSL: CERTIFICATE_VERIFY_FAILED\].*mismatch.*", "its certificate is for another name."),
        (r"\[SSL: CERTIFICATE_VERIFY_FAILED\].*expired.*", "its certificate has expired."),
        (r"\[SSL: CERTIFICATE_VERIFY_FAILED\].*", "its certificate is not from an authority that Sendy trusts."),
        (r"\[SSL\b.*", "it does not speak HTTPS on that port."),
        (r"(All connection attempts failed|\[Errno -?\d+\]).*", "nothing took the connection."),
        (r" \(\w+(Error|Timeout)\)", ""),
        (r" ?Give the [^.]* with --column\.", " Put the heading `email` above the addresses."),
        (r", or give its --encoding", ""),
    )
]


def plain(message: str) -> str:
    for pattern, replacement in _REWRITES:
        message = pattern.sub(replacement, message)
    return _FIELD.sub(_label, message)


def _label(field: re.Match[str]) -> str:
    before, name = field.groups()
    article = {"": "The ", ". ": "The ", "of ": "the "}.get(before, "")
    return before + article + _LABELS.get(name, name.replace("_", " "))
