"""Decides whether a refusal was of the address itself, for good. When in doubt, it was not."""

import re

# RFC 3463 and RFC 7505: no such mailbox, no such host, bad syntax, moved, a domain that takes no mail,
# and one with no route.
HARD_CODES = {"5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10", "5.4.4"}
# The sender's address, a full mailbox, size and content: never the recipient's address, whatever the words.
_SOFT_CODES = re.compile(r"5\.(1\.[78]|2\.[23]|3\.4|6\.\d+|7\.(2\d|\d{3}))")

_ENHANCED_CODE = re.compile(r"(?<![\d.])[245]\.\d{1,3}\.\d{1,3}(?!\.?\d)")
_TEMPORARY_REPLY = re.compile(r"(smtp; ?)?4\d\d\b")
# Addresses and URLs can hold any word, and Cisco's gateways call every refusal an unknown address error.
_NOISE = re.compile(r"(?<!\S)\S*(@|://)\S*|unknown address error")

_WHO = r"(user|recipient|mailbox|address|account|addressee|alias|e-?mail|local[- ]?part)s?"
_NO_SUCH_ADDRESS = re.compile(
    rf"""
    \b(unknown|invalid|no[ ]such|non-?existent|bad|illegal|unroute?able|no[ ]valid)[ ](\w+[ ]){{0,2}}{_WHO}\b
    | \b{_WHO}\b[^.;]{{0,40}}?\b(unknown|not[ ](be[ ])?found|wasn't[ ]found|couldn't[ ]be[ ]found|not[ ]known
        | (does[ ]not|doesn't|not)[ ]exist|no[ ]longer[ ](exists|valid|on)|is[ ]invalid|not[ ]listed)
    | \brecip(ient)?_?not_?found | \bno[ ]mailbox | \bnot[ ]a[ ]valid[ ]{_WHO}
    | \b(doesn't|does[ ]not)[ ]have[ ]an?[ ]\S+[ ]account
    | \b(host|domain)([ ]name)?[ ](unknown|not[ ]found|does[ ]not[ ]exist) | \bnxdomain | \bnull[ ]mx
    | \bno[ ]such[ ](domain|host) | \bdomain[^.;]{{0,40}}does[ ]not[ ]accept[ ]mail | \binvalid[ ](host|domain)\b
    | 5\.4\.1[ ]recipient[ ]address[ ]rejected:[ ]access[ ]denied  # Microsoft's words for an unknown user
    """,
    re.VERBOSE,
)
_SOMETHING_ELSE = re.compile(
    r"""
    \bquota | \b(mailbox|inbox|disk|folder)[ ](is[ ])?full | \bstorage | \btoo[ ](large|big|many)
    | \bspam\b | \bvirus | \bpolicy | \b(black|block|deny)[ ]?list | \bblocked | \breputation | \b(rbl|dnsbl|ptr)\b
    | \b(spf|dkim|dmarc)\b | \bauthenticat | \brelay(ing)?[ ](access[ ])?(denied|not) | \brate[ ]limit
    | \bsender('s)?[ ](address|domain|verif|rejected|unknown|invalid|is|not) | \b(unknown|invalid|bad)[ ]sender
    | \b(of|for)[ ]sender | \b(from|return|reply)[- ](address|path) | \bmail[ ]from\b | \b(helo|ehlo)\b
    | \breverse[ ](dns|hostname) | \bclient[ ]host | \btemporar | \btry[ ]again[ ]later
    | \bname[ ]server | \bservfail | \btimed[ ]out
    """,
    re.VERBOSE,
)


def is_hard(status: str, diagnostic: str, *, called_permanent: bool = False) -> bool:
    """Takes the `Status` of a bounce, if there is one, and what the receiving server said."""
    said = " ".join(diagnostic[:2000].lower().split())
    # The receiving server's own code says more than the one that the reporting server made of it.
    codes = _ENHANCED_CODE.findall(said) + _ENHANCED_CODE.findall(status)
    code = next((each for each in codes if not each.endswith(".0")), "")
    if status.startswith("4") or code.startswith(("2", "4")) or _TEMPORARY_REPLY.match(said):
        return False
    words = " ".join(_NOISE.sub("", said).split())
    if _SOFT_CODES.fullmatch(code) or _SOMETHING_ELSE.search(words):
        return False
    return called_permanent or code in HARD_CODES or _NO_SUCH_ADDRESS.search(words) is not None
