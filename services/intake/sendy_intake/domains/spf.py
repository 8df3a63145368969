"""Follows a domain's SPF record as a receiver does for mail from the provider (RFC 7208)."""

import ipaddress
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from sendy_common.fields import quoted
from sendy_intake.domains.flaws import Flaw, only_one, seen
from sendy_intake.domains.resolver import Answer, Resolver

MAX_LOOKUPS = 10  # 4.6.4
_CAUSE_A_LOOKUP = ("include", "a", "mx", "ptr", "exists", "redirect")

_VERSION = re.compile(r"v=spf1( |$)", re.IGNORECASE)
_MODIFIER = re.compile(r"([a-z][a-z0-9_.-]*)=([!-~]*)")
_MECHANISM = re.compile(r"([-+?~]?)([a-z][a-z0-9]*)(.*)", re.DOTALL)
_TARGET = r"(?:[!-~]+\.[a-z0-9-]{1,63}\.?|[!-~]*\})"  # a domain, or a macro
_PREFIXES = r"(?:/(?:[12]?[0-9]|3[0-2]))?(?://(?:[1-9]?[0-9]|1[01][0-9]|12[0-8]))?"
_ARGUMENTS = {
    "all": "",
    "include": f":{_TARGET}",
    "exists": f":{_TARGET}",
    "ptr": f"(:{_TARGET})?",
    "a": f"(:{_TARGET})?{_PREFIXES}",
    "mx": f"(:{_TARGET})?{_PREFIXES}",
    "ip4": ":[0-9.]+(/[0-9]+)?",
    "ip6": ":[0-9a-f.]*:[0-9a-f:.]+(/[0-9]+)?",
}
_MAX_TERM_LENGTH = 500

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class _Term(NamedTuple):
    name: str
    target: str
    allows: bool


async def check(resolver: Resolver, domain: str, provider: str | None) -> None:
    """`provider` is the domain that the record must include. Without one, any sender that it allows will do."""
    answer = await resolver.txt(domain)
    walk = _Walk(resolver, provider and provider.lower().removesuffix("."))
    if await walk.reaches_provider(answer):
        return
    said = f"The record at {answer.place} is {quoted(_record(answer))}."
    if walk.provider:
        if lack := await _lack(resolver, walk.provider, walk.networks):
            raise Flaw(f"{said} {lack} Add `include:{provider}`, before any `all`.")
        return
    if not walk.allows_someone:
        raise Flaw(f"{said} It allows no server to send.")


async def _lack(resolver: Resolver, provider: str, allowed: list[Network]) -> str:
    """A flattened record lists the provider's addresses in place of its name. Empty if it has them all."""
    left_out = "It leaves out the provider."
    if not allowed:
        return left_out
    theirs = _Walk(resolver, None)
    try:
        await theirs.reaches_provider(await resolver.txt(provider))
    except Flaw:
        return left_out
    joined: list[Network] = [
        *ipaddress.collapse_addresses(each for each in allowed if isinstance(each, ipaddress.IPv4Network)),
        *ipaddress.collapse_addresses(each for each in allowed if isinstance(each, ipaddress.IPv6Network)),
    ]
    missing = [each for each in theirs.networks if not any(each[0] in own and each[-1] in own for own in joined)]
    if not theirs.networks:
        return "It lists addresses, and the provider's record has none to compare them with."
    if len(missing) == len(theirs.networks):
        return left_out
    return f"It lists some of the provider's addresses, but not {missing[0]}." if missing else ""


@dataclass
class _Walk:
    resolver: Resolver
    provider: str | None
    lookups: int = 0
    allows_someone: bool = False
    networks: list[Network] = field(default_factory=list)  # those that it allows by address

    async def reaches_provider(self, answer: Answer) -> bool:
        for term in _terms(answer):
            self.lookups += term.name in _CAUSE_A_LOOKUP
            if self.lookups > MAX_LOOKUPS:
                raise Flaw(
                    f"Receivers give up after {MAX_LOOKUPS} DNS look-ups, and the SPF record needs more by the time "
                    f"it reaches {answer.place}. Remove an `include` that is no longer used."
                )
            self.allows_someone |= term.allows and term.name != "redirect"
            if term.name in ("ip4", "ip6") and term.allows:
                self.networks.append(ipaddress.ip_network(term.target, strict=False))
            if term.name == "all":
                break
            if term.name in ("include", "redirect") and "%" not in term.target and await self._follow(term):
                return term.allows
        return False

    async def _follow(self, term: _Term) -> bool:
        answer = await self.resolver.txt(term.target)
        if term.target != self.provider:
            before = len(self.networks)
            reached = await self.reaches_provider(answer)
            if not term.allows:
                del self.networks[before:]
            return reached
        # The provider's own look-ups count too. That it has a record at all is the operator's word.
        if any(map(_VERSION.match, answer.texts)):
            await self.reaches_provider(answer)
        return True


def _record(answer: Answer) -> str:
    records = [text for text in answer.texts if _VERSION.match(text)]
    if not records and (near := [text for text in answer.texts if "spf" in text.lower()]):
        raise Flaw(f"The record at {answer.place} is {seen(near)}. It must begin with `v=spf1` and a space.")
    return only_one("SPF", answer.place, records)


def _terms(answer: Answer) -> list[_Term]:
    """In the order in which they are tried. One bad term voids the record, wherever it stands (4.6)."""
    text = _record(answer)
    mechanisms, modifiers = [], {}
    for word in filter(None, text.lower().split(" ")[1:]):
        modifier = _MODIFIER.fullmatch(word)
        if modifier and modifier[1] not in ("redirect", "exp"):
            continue
        if modifier and modifier[1] not in modifiers and _fits(_TARGET, modifier[2]):
            modifiers[modifier[1]] = _Term(modifier[1], modifier[2].removesuffix("."), True)
        elif mechanism := _mechanism(word):
            mechanisms.append(mechanism)
        else:
            raise Flaw(f"The record at {answer.place} is {quoted(text)}. {quoted(word)} is not valid there.")
    return mechanisms + ([modifiers["redirect"]] if "redirect" in modifiers else [])


def _mechanism(word: str) -> _Term | None:
    parts = _MECHANISM.fullmatch(word)
    if not parts or parts[2] not in _ARGUMENTS or not _fits(_ARGUMENTS[parts[2]], parts[3]):
        return None
    qualifier, name, target = parts[1], parts[2], parts[3].removeprefix(":")
    if name in ("ip4", "ip6"):
        try:
            ipaddress.ip_network(target, strict=False)
        except ValueError:
            return None
    return _Term(name, target.removesuffix("."), qualifier in ("", "+"))


def _fits(pattern: str, text: str) -> bool:
    return len(text) <= _MAX_TERM_LENGTH and re.fullmatch(pattern, text) is not None
