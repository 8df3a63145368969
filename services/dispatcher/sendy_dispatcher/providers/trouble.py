"""All policy on a single refusal: retry, try the next provider, fail, or fail and block the address.

The phrases will always miss some. `guard.py` catches those by their repeating.
"""

import re
from typing import Literal

from sendy_common.mail.hardness import is_hard
from sendy_dispatcher.kinds import Kind
from sendy_dispatcher.providers.base import About, Outcome, cannot_carry, deferred, provider_down, rejected, unconfirmed

Stage = Literal["MAIL", "RCPT", "DATA"]

MAX_READ_CHARACTERS = 1000

_PLAIN_RELAY = Kind()
_ONE_IDENTITY = ":identity/"  # in a refusal by an AWS policy, which may only have left out this sender's domain
_ENHANCED_CODE = re.compile(r"\b[45]\.(\d{1,3}\.\d{1,3})\b(?!\.\d)")
# What a sender chose and a reply may repeat: quoted text, addresses, links and host names.
_ECHO = re.compile(
    r"""
    <[^<>]*> | "[^"]*" | (?<!\w)['`][^']*'(?!\w)
    | (?<!\S)\S*(@|://)\S*
    | (?<![\w.-])([\w-]+\.)+[^\W\d][\w-]*
    """,
    re.VERBOSE,
)
_MICROSOFT_EXCEPTION = re.compile(r"STOREDRV\.\w+\.Exception:(\w+)\S*")


def _phrases(pattern: str) -> re.Pattern[str]:
    """Line breaks in the pattern are left out, and other spaces count."""
    return re.compile(re.sub(r"\s*\n\s*", "", pattern))


# The operator must mend these, and the mail should still be there when they have.
_OPERATORS_ACCOUNT = _phrases(r"""
    authentication (is )?required|not authenticated|must authenticate|must issue a starttls|client host rejected
    |\b(helo|ehlo)\b|fully.qualified hostname
    |(sending|submission|relay|daily|hourly|monthly) ?(\w+ ){0,2}(quota|limit)|sending rate|credits exceeded
    |(out of|insufficient|not enough) credits|concurrent connections|too many connections
    |sending (is |has been )?(paused|suspended|disabled)|access denied: user .*not authorized
    |(your|smtp|sending) account (is |has been |was )?(not (yet )?activ|suspended|paused|disabled|on probation)
""")
_ONE_RECIPIENT = _phrases(r"""
    recipient address|\b(this|that|the|per|for|to)[ -](mailbox|recipient|address)\b|mailbox (is )?(full|busy|over)
    |gr[ae]y.?list|receiving (mail|limit)
""")
_ONE_SENDER = _phrases(r"sender|from address")
# The operator must mend these too, but for this sender only.
_SENDER_NOT_SET_UP = _phrases(r"""
    (address|identit(y|ies)|domain|sender) (is|are) not verified|verified sender|unverified (sender|domain)
    |send ?as ?denied|to send as|not owned by user
""")
_RELAYING_DENIED = _phrases(
    r"relay(ing)? (access |is )?(denied|not (permitted|allowed))|(unable|not permitted|not allowed) to relay"
)
_THROTTLED = _phrases(r"throttl|rate limit|too many messages")
_CONTENT = _phrases(r"spam|virus|malware|phish|content|attachment|header|too (big|large|long)|\bsize\b")
_NOT_ASCII = _phrases(r"non.?ascii|smtputf8|illegal (email )?address|address contains")


def without_echoes(reply: str, recipient: str = "") -> str:
    """The provider's own words. What a sender wrote must not pass for them."""
    words = reply[:MAX_READ_CHARACTERS]
    if recipient:
        words = words.replace(recipient, " ")
    words = _ECHO.sub(" ", _MICROSOFT_EXCEPTION.sub(r"\1", words))
    local_part = recipient.rpartition("@")[0].lower()
    return " ".join(word for word in words.split() if not local_part or word.lower().strip(":;,.()") != local_part)


def without_addresses(reply: str) -> str:
    return " ".join("<address>" if "@" in word else word for word in reply.split())


def smtp_refusal(stage: Stage, code: int, text: str, recipient: str = "", kind: Kind = _PLAIN_RELAY) -> Outcome:
    reply = f"{code} {text}"
    words = without_echoes(reply, recipient).lower()
    status = match[1] if (match := _ENHANCED_CODE.search(words)) else ""
    if _SENDER_NOT_SET_UP.search(words):
        return deferred(reply, try_next=True)
    if not 400 <= code < 600 or code in (432, 530, 534, 535, 538):
        return provider_down(reply)
    # A relay may pass on what the recipient's own server said, so words about the recipient come first.
    about_recipient = stage != "MAIL" and _ONE_RECIPIENT.search(words) is not None
    if not about_recipient and (_OPERATORS_ACCOUNT.search(words) or kind.blames_account(words)):
        if _ONE_SENDER.search(words) or _ONE_IDENTITY in text:
            return deferred(reply, about=About.UNCLEAR, try_next=True)
        return provider_down(reply)
    if _RELAYING_DENIED.search(words):  # perhaps only to this recipient's domain
        return deferred(reply, about=About.UNCLEAR, try_next=True)
    # RFC 3463 3.2 and 3.3: an address or a mailbox.
    about_address = about_recipient or (status.startswith(("1.", "2.")) and not status.endswith(".0"))
    if code < 500:
        return deferred(reply) if about_address and stage != "MAIL" else _delay(stage, code, reply, words)
    if status == "6.7" or (not recipient.isascii() and _NOT_ASCII.search(words)):  # RFC 6531 3.5
        return cannot_carry(reply)
    if stage == "RCPT" and is_hard("", reply):
        return rejected(reply, "bounced")
    if status.startswith("6.") or status == "3.4" or _CONTENT.search(words):
        return rejected(reply, about=About.CONTENT)
    # 5.1.7 and 5.1.8 are about the sender, and Microsoft gives the second to an account that it has stopped.
    if about_address and stage != "MAIL" and status not in ("1.7", "1.8") and "access denied" not in words:
        return rejected(reply)
    return rejected(reply, about=About.UNCLEAR)


def _delay(stage: Stage, code: int, reply: str, words: str) -> Outcome:
    if _ONE_SENDER.search(words):
        return deferred(reply, try_next=True)
    throttled = code in (421, 454) or _THROTTLED.search(words) is not None
    if stage == "RCPT":
        return deferred(reply, about=About.UNCLEAR, try_next=True) if throttled else deferred(reply)
    if stage == "MAIL" or throttled:
        # If it names an address, it is likely about that address.
        return deferred(reply, about=About.UNCLEAR, try_next=True) if "@" in reply else provider_down(reply)
    return deferred(reply, about=About.UNCLEAR)


def ses_refusal(name: str, http_status: int, text: str) -> Outcome:
    """None of SES's errors says that the recipient is bad, so none blocks an address."""
    reply = f"{name}: {text}"
    words = without_echoes(text).lower()
    if name == "MailFromDomainNotVerifiedException" or _SENDER_NOT_SET_UP.search(words):
        return deferred(reply, try_next=True)
    if name in ("MessageRejected", "BadRequestException"):
        if "configuration set" in words or _OPERATORS_ACCOUNT.search(words):
            return provider_down(reply)
        if _NOT_ASCII.search(words):
            return cannot_carry(reply)
        return rejected(reply, about=About.CONTENT if _CONTENT.search(words) else About.UNCLEAR)
    if _ONE_IDENTITY in text:
        return deferred(reply, about=About.UNCLEAR, try_next=True)
    # The rest are throttling, a paused account or wrong credentials.
    return unconfirmed(reply, about=About.PROVIDER) if http_status >= 500 else provider_down(reply)
