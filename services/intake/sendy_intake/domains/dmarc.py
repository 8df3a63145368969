"""Finds and reads a domain's DMARC policy as a receiver does (RFC 7489 6.6.3)."""

import re

from sendy_common.fields import quoted
from sendy_intake.domains.flaws import Flaw, only_one
from sendy_intake.domains.resolver import Resolver

MAX_PARENTS = 4
_VERSION = re.compile(r"[vV][ \t]*=[ \t]*DMARC1[ \t]*(;|$)")
_POLICIES = ("none", "quarantine", "reject")


async def check(resolver: Resolver, domain: str) -> None:
    own = await resolver.txt(f"_dmarc.{domain}")
    answer, parents = own, _parents(domain)
    while parents and not any(map(_VERSION.match, answer.texts)):
        answer = await resolver.txt(f"_dmarc.{parents.pop(0)}")
    records = [text for text in answer.texts if _VERSION.match(text)]
    if not records and own.texts:
        raise Flaw(f"The record at {own.place} is {quoted(own.texts[0])}. It must begin with exactly `v=DMARC1;`.")
    text = only_one("DMARC", answer.place if records else own.place, records)
    if fault := _fault_in(text):
        raise Flaw(f"The record at {answer.place} is {quoted(text)}. {fault}")


def _parents(domain: str) -> list[str]:
    """A subdomain with no policy has its parent's. Nearest first, and never the top-level domain."""
    labels = domain.split(".")
    return [".".join(labels[start:]) for start in range(1, len(labels) - 1)][-MAX_PARENTS:]


def _fault_in(text: str) -> str:
    tags: dict[str, str] = {}
    for part in text.lower().split(";"):
        name, _, value = (each.strip(" \t") for each in part.partition("="))
        if name in tags and name in ("v", "p", "sp"):
            return f"It has `{name}=` twice."
        tags[name] = value
    if "p" not in tags and not tags.get("rua", "").startswith("mailto:"):  # which alone counts as p=none
        return "It has no policy. Add `p=none`."
    for name in ("p", "sp"):
        if tags.get(name, "none") not in _POLICIES:
            return f"`{name}=` is {quoted(tags[name])}, and must be `none`, `quarantine` or `reject`."
    return ""
