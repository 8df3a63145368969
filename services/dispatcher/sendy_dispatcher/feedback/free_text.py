"""Reads what a mailer daemon wrote for people, and leaves out what it quotes of the message that it returns."""

import html
import re
from collections.abc import Iterator

from sendy_common.mail.hardness import ENHANCED_CODE, MAX_CHARACTERS, blames_address
from sendy_common.mail.headers import Head
from sendy_common.mail.words import decode_words

_DAEMON = re.compile(
    r"mail(er)?[-_. ]?da?emon|post[-_. ]?master|mail (delivery|administrator)|microsoftexchange[0-9a-f]{32}|<>", re.I
)
_ROBOT = re.compile(r"no-?_?reply|do-?not-?reply|admin|daemon|bounce|\broot@|system", re.IGNORECASE)
_BOUNCE_SUBJECT = re.compile(
    r"\W*(undeliver|returned mail|failure notice|non.?deliver|(e?mail |message )?(delivery|could not|not delivered))"
    r"|\W*(unzustellbar|non remis|no se puede entregar|onbestelbaar|недоставлен|メール(送信)?エラー|配信不能|退信)",
    re.IGNORECASE,
)
_AUTO_REPLY_SUBJECT = re.compile(r"\W*(auto(matic|mated)?[- ]?(reply|response|:)|out of (the )?office)", re.I)

_ORIGINAL_BEGINS = re.compile(
    r"""
    ^[ \t>|]*+(
        (received|return-path|dkim-signature|x-sendy-job|delivered-to|authentication-results):
        | content-type:[ ]*+(message/(rfc822|global\s|global-headers)|text/rfc822-headers)
        | [-=*#_ ]*+(
            (the[ ])?(original|returned|unsent|undelivered|forwarded|included)[ ](e?mail|message)(?![ ](was|to|has))
            | (below[ ]this[ ]line|this|here|attached|included|enclosed)[ ]is[ ]a[ ]copy
            | (the[ ])?(message[ ])?headers?[ ](follow|of[ ]the[ ])
            | (a[ ])?copy[ ]of[ ](the|your)[ ]
        )
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# Some daemons name the message by a few of its headers before they give the reason.
_QUOTED_HEADER = re.compile(
    r"^(from|to|cc|reply-to|subject):.*(\n[ \t].*)*|^[ \t]*+(from|to|cc|reply-to|date|sent|message-id):.*|^>(?!>>).*",
    re.IGNORECASE | re.MULTILINE,
)
_HEADER_BLOCK = re.compile(r"^from:.*+\n[\w-]++:", re.IGNORECASE | re.MULTILINE)
_QUOTED_SUBJECT = re.compile(r"\b(subject|titled|entitled|betreff|件名)\b.*", re.IGNORECASE)
_MARKUP = re.compile(r"<(style|head)\b.{0,1000}?</\1>|<[^<>@]*+>", re.IGNORECASE | re.DOTALL)

_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*+\n")
_REPLY_CODE = re.compile(r"(?<![\w./=-])[45][0-7]\d(?=[ :,-]++(?:\D|[45]\.\d))")
_ADVICE = re.compile(r"(?:^|(?<=[.!] )) *+(?:please|if |for (?:more|further)|make sure|check )[^.\n]*+", re.I | re.M)
_STILL_TRYING = re.compile(
    r"warning (message )?only|only a warning|(not|n't) (need|have) to re-?send|no action is required|has been delayed"
    r"|will (be retried|retry|(keep|continue) (on )?(trying|to try|to attempt))|attempts will continue"
    r"|not yet been delivered",
    re.IGNORECASE,
)
_FAILED = re.compile(
    r"undeliver|fail|(not|n't|unable to|not able to)( be| been)? (deliver|sen[dt]|reach)|rejected|refused|error"
    r"|wasn't able|returned|bounced",
    re.IGNORECASE,
)
_BEFORE_ANY_RECIPIENT = re.compile(
    r"(after|reply to)( pipelined)? (mail from|helo|ehlo|initial connection)|(sender|my name) was rejected", re.I
)


def is_from_daemon(head: Head) -> bool:
    sender, subject = (
        decode_words(head.first_value(name)[:500].decode(errors="replace")) for name in ("from", "subject")
    )
    # Daemons set Auto-Submitted too, so that alone does not show an auto-reply.
    if subject.lower().startswith("re:") and any(head.find("auto-submitted")):
        return False
    if _AUTO_REPLY_SUBJECT.match(subject) or any(head.find("x-autoreply|x-autorespond")):
        return False
    if any(head.find("x-failed-recipients")) or _DAEMON.search(sender):
        return True
    return bool(_BOUNCE_SUBJECT.match(subject) and (not sender or _ROBOT.search(sender)))


def without_markup(page: str) -> str:
    return html.unescape(_MARKUP.sub("\n", page))


def own_words(text: str) -> str:
    """A sender wrote the original, and could fill it with whatever makes a bounce look hard."""
    original = _ORIGINAL_BEGINS.search(text)
    text = text[: original.start()] if original else text
    # Once the failure is told, a From line among other headers starts the original.
    if (quoted := _HEADER_BLOCK.search(text)) and _FAILED.search(text, 0, quoted.start()):
        text = text[: quoted.start()]
    return _QUOTED_SUBJECT.sub("", _QUOTED_HEADER.sub("", text))


def refused_before_recipient(words: str) -> bool:
    """Then a reply such as `User unknown` is about the return address."""
    return _BEFORE_ANY_RECIPIENT.search(" ".join(words.split())) is not None


def read(words: str, status: str = "") -> tuple[str, str] | None:
    """The delivery status and the reason, or None if the words tell of no failure."""
    words = words[: 2 * MAX_CHARACTERS]
    whole = " ".join(words.split())
    replies = {reply: blames_address(status, reply) for reply in _replies(words)}
    # A server's reply says more than the daemon's standard text around it, which often lists every cause.
    verdicts = set(replies.values()) - {None} or {blames_address(status, _ADVICE.sub("", words))} - {None}
    detail = " ".join(replies) or whole
    if _STILL_TRYING.search(whole):
        return "delayed", detail
    if verdicts == {True} and not refused_before_recipient(words):
        return "bounced", detail
    return ("soft_bounced", detail) if verdicts or replies or _FAILED.search(whole) else None


def _replies(words: str) -> Iterator[str]:
    for paragraph in _PARAGRAPH_BREAK.split(words):
        text = " ".join(paragraph.split())
        if code := _REPLY_CODE.search(text):
            yield text[code.start() :]
        elif ENHANCED_CODE.search(text):  # qmail puts it after the words
            yield text
