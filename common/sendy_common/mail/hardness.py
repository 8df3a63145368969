"""Decides whether a refusal was of the address itself, for good. When in doubt, it was not."""

import re

from sendy_common.mail.wording import ANOTHER_CAUSE, BLOCKLIST, MAILBOX_UNAVAILABLE, NO_SUCH_DOMAIN, NO_SUCH_MAILBOX

MAX_CHARACTERS = 4000

# RFC 3463 and RFC 7505: no such mailbox, no such host, bad syntax, moved, a domain that takes no mail,
# and one with no route.
HARD_CODES = {"5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10", "5.4.4"}
# The sender's address, a full mailbox, size, a loop, expiry, content and authentication: never the recipient's
# address, whatever the words.
_SOFT_CODES = re.compile(r"[24]\..*|5\.(1\.[78]|2\.[23]|3\.4|4\.[67]|6\.\d+|7\.(2\d|\d{3}))")
# The receiving system and its policy. Some servers use these for an unknown user, but then they say so.
_DOUBTFUL_CODES = re.compile(r"5\.(3\.[1-9]|7\.\d+)")
_VAGUE_CODES = re.compile(r"5\.[0-5]\.0")

ENHANCED_CODE = re.compile(r"(?<![\d.])[245]\.\d{1,3}\.\d{1,3}(?!\.?\d)")
_TEMPORARY_REPLY = re.compile(r"\s*(smtp; ?)?4\d\d\b", re.IGNORECASE)
# Microsoft's and Cisco's ways to say that there is no such user.
_UNKNOWN_USER_IDIOMS = re.compile(
    r"5\.4\.1 (\S+ )?recipient address rejected: access denied|#5\.1\.0 address rejected", re.IGNORECASE
)
# Addresses, URLs and host names can hold any word.
_ADDRESS = re.compile(r"(?<![\w.+=-])[\w.+=-]++@[\w.-]*\w")
_URL_OR_HOST = re.compile(r"(?<![\w.-])(?:\w++://\S++|[a-z0-9-]++(?:\.[a-z0-9-]++)+(?<=[a-z]{2}))")
# The codes that start each line of a reply land in mid-sentence. Cisco calls every refusal an unknown address error.
_NOISE = re.compile(r"\b[45]\d\d[ -]+(?:[45]\.\d+\.\d+)?|unknown address error|\.{2,}|[<>\"()\[\]]", re.IGNORECASE)
_WORD_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])_(?=[A-Za-z])")


def is_hard(status: str, diagnostic: str, *, called_permanent: bool = False) -> bool:
    """Takes the `Status` of a bounce, if there is one, and what the receiving server said.

    A provider that calls it permanent is believed, unless these show a cause other than the address.
    """
    return bool(blames_address(status, diagnostic, called_permanent=called_permanent))


def blames_address(status: str, diagnostic: str, *, called_permanent: bool = False) -> bool | None:
    """None if they do not show what the cause was."""
    said = " ".join(diagnostic[:MAX_CHARACTERS].split())
    # The receiving server's own code says more than the one that the reporting server made of it.
    codes = ENHANCED_CODE.findall(said) + ENHANCED_CODE.findall(status[:100])
    code = next((each for each in codes if not _VAGUE_CODES.fullmatch(each)), "")
    words = _plain_words(said)
    if status.startswith("4") or _TEMPORARY_REPLY.match(said) or _SOFT_CODES.fullmatch(code):
        return False
    if ANOTHER_CAUSE.search(words):
        return False
    if NO_SUCH_MAILBOX.search(words) or _UNKNOWN_USER_IDIOMS.search(said):
        return True
    if _DOUBTFUL_CODES.fullmatch(code):  # under these, an unknown host is likely to be the sender's
        return False
    if BLOCKLIST.search(_ADDRESS.sub(" ", said).lower()):
        return False
    # 5.1.3 is bad syntax, which Sendy's addresses seldom have. Given with only a link, it is some other complaint.
    if code == "5.1.3" and "://" in said and not re.search("address|syntax|recipient|mailbox", words):
        return False
    if called_permanent or code in HARD_CODES or NO_SUCH_DOMAIN.search(words):
        return True
    return True if not code and MAILBOX_UNAVAILABLE.search(words) else None


def _plain_words(said: str) -> str:
    text = _WORD_JOINT.sub(" ", _NOISE.sub(" ", _URL_OR_HOST.sub("x", _ADDRESS.sub(" _ ", said))))
    return " ".join(text.lower().replace("’", "'").split())
