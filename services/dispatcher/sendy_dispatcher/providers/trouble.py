"""All policy on a provider's refusals: retry, fail, or fail and block the address."""

import re
from typing import Literal

from sendy_dispatcher.feedback.hardness import is_hard
from sendy_dispatcher.providers.base import Outcome, deferred, provider_down, rejected, unconfirmed

Stage = Literal["MAIL", "RCPT", "DATA"]

# The operator must mend these, and the mail should still be there when they have.
_NOT_ADMITTED = re.compile(
    r"authentication (is )?required|not authenticated|must authenticate|must issue a starttls"
    r"|relay(ing)? (access |is )?(denied|not (permitted|allowed))|(unable|not permitted|not allowed) to relay"
    r"|client host rejected: access denied",
    re.IGNORECASE,
)
_SENDER_NOT_SET_UP = re.compile(r"(address|identit(y|ies)|domain|sender) (is|are) not verified|verified sender", re.I)
_THROTTLED = re.compile(r"throttl|rate limit|sending (rate|quota)|too many (messages|connections)", re.IGNORECASE)


def smtp_refusal(stage: Stage, code: int, text: str) -> Outcome:
    reply = f"{code} {text}"
    if code in (421, 454, 530, 534, 535, 538) or not 400 <= code < 600 or _NOT_ADMITTED.search(text):
        return provider_down(reply)
    if code < 500:
        # Before any recipient is named, or when it speaks of rates, a delay is not about this message.
        return provider_down(reply) if stage == "MAIL" or _THROTTLED.search(text) else deferred(reply)
    if _SENDER_NOT_SET_UP.search(text):
        return deferred(reply, try_next=True)
    return rejected(reply, "bounced" if stage == "RCPT" and is_hard("", reply) else "")


def ses_refusal(name: str, http_status: int, text: str) -> Outcome:
    """None of SES's errors says that the recipient is bad, so none blocks an address."""
    reply = f"{name}: {text}"
    if name == "MailFromDomainNotVerifiedException" or _SENDER_NOT_SET_UP.search(text):
        return deferred(reply, try_next=True)
    if name in ("MessageRejected", "BadRequestException") and "configuration set" not in text.lower():
        return rejected(reply)
    # The rest are throttling, a paused account or wrong credentials.
    return unconfirmed(reply) if http_status >= 500 else provider_down(reply)
