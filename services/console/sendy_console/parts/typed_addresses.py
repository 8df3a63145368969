"""The addresses in a field that changes something. A search may guess at its text, but this must be sure."""

import re
from urllib.parse import unquote

from sendy_common.errors import invalid
from sendy_common.fields import quoted
from sendy_common.fields.addresses import parse_address, unicode_domain
from sendy_console.parts.searching import WRAPPING

MAX_ADDRESSES = 100

# A name is taken for one only if it comes before an address in angle brackets.
_ITEM = re.compile(
    r"""(?:"[^"]{0,200}"|[^<>@";]){0,200}<(?P<named>[^<>]*)>
      | \[[^\]]{0,300}\]\((?P<linked>mailto:[^)\s]*)\)
      | (?P<bare>(?:"[^"]{0,200}"@)?[^\s,;]+)""",
    re.VERBOSE,
)
_SEPARATORS = re.compile(r"[\s,;]*")


def addresses_in(text: str) -> list[str]:
    """Each once, or a refusal that names the first part which is not plainly an address."""
    found: dict[str, str] = {}
    at = 0
    while item := _ITEM.match(text, _after_separators(text, at)):
        at = item.end()
        if word := _unwrapped(item["named"] or item["linked"] or item[0]):
            address = parse_address("address", _whole(word, text))
            found.setdefault(address.key, address.text)
        if len(found) > MAX_ADDRESSES:
            raise invalid(f"That is over {MAX_ADDRESSES} addresses. Give fewer at a time.")
    return list(found.values()) or [parse_address("address", text).text]


def added_and_known(new: list[str], old: list[str], state: str) -> str:
    """Tells which addresses have just been put in a state, and which were in it before."""
    told = [f"{_named(new)} {'is' if len(new) == 1 else 'are'} {state}."] if new else []
    if old:
        told.append(f"{_named(old)} {'was' if len(old) == 1 else 'were'} {state} already")
        told[-1] += "." if new else ", so nothing changed."
    return " ".join(told)


def _named(addresses: list[str]) -> str:
    return " and ".join(map(unicode_domain, addresses)) if len(addresses) < 3 else f"{len(addresses)} addresses"


def _after_separators(text: str, at: int) -> int:
    separators = _SEPARATORS.match(text, at)
    return separators.end() if separators else at


def _unwrapped(word: str) -> str:
    if word.lower().startswith("mailto:"):
        word = unquote(word.partition(":")[2].partition("?")[0])
    if '"@' in word:  # a quoted local part
        return word
    if word.startswith("'") and not word.rstrip(".").endswith("'"):  # an apostrophe may begin an address
        return word.rstrip(WRAPPING)
    return word.lstrip(WRAPPING.replace(".", "")).rstrip(WRAPPING)


def _whole(word: str, text: str) -> str:
    if word.startswith("@") or "*" in word:
        raise invalid(f"{quoted(word)} looks like a pattern, and would match nothing. Give each address in full.")
    if "@" not in word and "@" in text:
        raise invalid(
            f"{quoted(word)} is not an email address, and may be part of one. Put commas between addresses, "
            "and write a name as in Ada Lovelace <ada@example.org>."
        )
    return word
