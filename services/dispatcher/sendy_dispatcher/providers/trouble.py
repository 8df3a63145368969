"""All policy on a single refusal: retry, try the next provider, fail, or fail and block the address.

A refusal is final only if it shows that the recipient or the message is the cause. So words that no pattern here knows
cost a few retries, and never the mail.
"""

import re
from dataclasses import replace
from typing import Literal

from sendy_common.mail.hardness import is_hard
from sendy_dispatcher.kinds import Kind
from sendy_dispatcher.kinds.ses import AmazonSes
from sendy_dispatcher.providers.base import (
    About,
    Outcome,
    cannot_carry,
    deferred,
    provider_down,
    rejected,
    unclear_refusal,
    unconfirmed,
)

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


# What passes, under any code.
_PACE = _phrases(r"""
    \brate(\b|.?limit)|throttl|quota|credits|allowance|slow down|too (fast|quick|often|frequent)|sending limit
    |too many (?!hops|headers|attachments|parts)|(\bper|\ba|/) ?(sec|second|minute|hour|day|month)\b
    |(hourly|daily|monthly|send|relay) (\w+ ){0,2}limit
""")
_LATER = _phrases(r"\blater\b|(again|retry) (in|after|at|tomorrow)\b|temporar|gr[ae]y.?list")
_LIMIT = _phrases(r"\blimit(s|ed)?\b|exceed")
# The operator must mend these, and the mail should still be there when they have.
_OPERATORS_ACCOUNT = _phrases(r"""
    authentication (is )?required|not authenticated|must authenticate|starttls|client host rejected|\b(helo|ehlo)\b
    |(sending|service) (is |has been )?(paused|suspended|disabled)|access denied: user
    |(your|smtp|sending) account (is |has been |was )?(not (yet )?activ|suspended|paused|disabled|on probation)
""")
_SENDER_NOT_SET_UP = _phrases(r"""
    (address|identit(y|ies)|domain|sender) (is|are) not verified|verified sender|unverified (sender|domain)
    |send ?as ?denied|to send as|not owned by user
""")

# Whom or what it is about. Servers put the stock phrases in front of any cause.
_STOCK_PHRASE = _phrases(r"recipient address rejected|mailbox (is )?unavailable")
_MAILBOX = _phrases(r"mail ?box|inbox|receiving|storage allocation|(user|recipient)('s| is)? (over.?)?quota")
_SENDING = _phrases(r"\bsend(ing|er)?\b|submission|relay")
_OF_ALL_MAIL = _phrases(r"sending|submission|relay (\w+ )?limit|daily|monthly")
_SIZE = _phrases(r"too (big|large|long)|\b(size|length)\b|\d ?([km]i?b|(mega)?bytes)\b")
_RECIPIENT = _phrases(r"\b(recipient|mail ?box)\b")
_CONTENT = _phrases(r"\b(spam|virus|malware|phishing|content|attachments?|headers?|mime|hops)\b")
_SENDER = _phrases(r"sender|from address")
# With any of these, the cause may be on Sendy's side whatever else is named.
_OUR_SIDE = _phrases(r"""
    sender|\bfrom\b|\byou\b|your (?!message|e?mail)|account|client|\bip\b|relay|access denied|list|reputation|\bplan\b
    |auth|trial|sandbox
""")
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
    if _SENDER_NOT_SET_UP.search(words) or _ONE_IDENTITY in text:
        return deferred(reply, try_next=True)
    if not 400 <= code < 600 or code in (432, 530, 534, 535, 538):
        return provider_down(reply)
    # A relay may pass on what the recipient's own server said, which tells nothing of the relay.
    names_recipient = stage != "MAIL" and _RECIPIENT.search(words) is not None
    if not names_recipient and (_OPERATORS_ACCOUNT.search(words) or kind.blames_account(words)):
        return deferred(reply, about=About.LIMIT, try_next=True) if _SENDER.search(words) else provider_down(reply)
    cause = _STOCK_PHRASE.sub("", words)
    if stage != "MAIL" and (status == "2.2" or _MAILBOX.search(cause)) and not _SENDING.search(cause):
        if code < 500:
            return deferred(reply)
        if not _OUR_SIDE.search(cause) or status == "2.2":
            return _of_recipient(stage, reply)
    is_size = status in ("2.3", "3.4") or (_SIZE.search(words) and not _LATER.search(words))
    if is_size and code >= 500 and not _PACE.search(words.replace("quota", "")):
        return cannot_carry(reply)
    if _PACE.search(words) or code in (421, 454):
        return _limit(stage, reply, words)
    if code < 500 or _LATER.search(words) or _LIMIT.search(words):
        return _delay(stage, code, reply, words)
    if status == "6.7" or (not recipient.isascii() and _NOT_ASCII.search(words)):  # RFC 6531 3.5
        return cannot_carry(reply)
    if stage != "MAIL" and (is_hard("", reply) or _blames_the_job(stage, status, words)):
        return _of_recipient(stage, reply)
    return unclear_refusal(reply)


def _blames_the_job(stage: Stage, status: str, words: str) -> bool:
    """RFC 3463 3.2, 3.3 and 3.7: an address, a mailbox or content. 5.1.7 and 5.1.8 are about the sender."""
    if status.startswith("6.") or status == "2.1":
        return True
    names_it = _RECIPIENT.search(words) or (stage == "DATA" and _CONTENT.search(words))
    return bool(names_it or status in ("1.1", "1.2", "1.3", "1.4", "1.6")) and not _OUR_SIDE.search(words)


def _of_recipient(stage: Stage, reply: str) -> Outcome:
    return rejected(reply, "bounced" if stage == "RCPT" and is_hard("", reply) else "")


def _limit(stage: Stage, reply: str, words: str) -> Outcome:
    """One that may be only this sender's, or one destination's, must not stop other accounts' mail."""
    of_all = _OF_ALL_MAIL.search(words) or (stage != "RCPT" and "@" not in reply)
    if of_all and not _SENDER.search(words) and not _RECIPIENT.search(words):
        return provider_down(reply)
    return deferred(reply, about=About.LIMIT, try_next=True)


def _delay(stage: Stage, code: int, reply: str, words: str) -> Outcome:
    if code >= 500:
        return deferred(reply, about=About.LIMIT, try_next=True)
    if _SENDER.search(words) or (stage == "MAIL" and "@" in reply):
        return deferred(reply, try_next=True)
    if stage == "MAIL":
        return provider_down(reply)
    return deferred(reply, about=About.ONE_MESSAGE if stage == "RCPT" or _RECIPIENT.search(words) else About.UNCLEAR)


def ses_refusal(name: str, http_status: int, text: str) -> Outcome:
    """None of SES's errors says that the recipient is bad, so none blocks an address."""
    reply = f"{name}: {text}"
    if name == "MailFromDomainNotVerifiedException" or _ONE_IDENTITY in text:
        return deferred(reply, try_next=True)
    if name in ("MessageRejected", "BadRequestException"):
        if _NOT_ASCII.search(without_echoes(text).lower()):
            return cannot_carry(reply)
        return replace(smtp_refusal("DATA", 554, text, kind=AmazonSes()), reply=reply)
    # The rest are throttling, a paused account or wrong credentials.
    return unconfirmed(reply, about=About.PROVIDER) if http_status >= 500 else provider_down(reply)
