"""Reads a DKIM key record as a verifier does (RFC 6376 3.6.1)."""

import base64
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_der_public_key

from sendy_common.fields import quoted
from sendy_intake.domains.flaws import Flaw, only_one
from sendy_intake.domains.resolver import Answer

_SPACE = " \t\r\n"
_TAG_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_NOT_IN_A_VALUE = re.compile(r"[^\t\r\n -~]")


def check(answer: Answer, public_key: str) -> None:
    text = only_one("TXT", answer.place, answer.texts)  # 3.6.2.2: with several, the result is undefined
    try:
        tags = _tags(text)
        _check_uses(tags)
        _check_key(tags, public_key)
    except Flaw as flaw:
        raise Flaw(f"The record at {answer.place} is {quoted(text)}. {flaw}") from None


def holds_key(answer: Answer, public_key: str) -> bool:
    """The key is there, even if no verifier could use it. Some stored domains were verified on this alone."""
    return any(f"p={public_key}" in "".join(text.split()).split(";") for text in answer.texts)


def _tags(text: str) -> dict[str, str]:
    tags: dict[str, str] = {}
    for part in text.strip(_SPACE).removesuffix(";").split(";"):
        name, equals, value = (each.strip(_SPACE) for each in part.partition("="))
        if not equals or not _TAG_NAME.fullmatch(name):
            raise Flaw(f"{quoted(part.strip())} is not of the form name=value. Copy the value again, without quotes.")
        if odd := _NOT_IN_A_VALUE.search(value):
            raise Flaw(f"It holds the character {odd[0]!a}. Copy the value again as plain text.")
        if name in tags:
            raise Flaw(f"It has the tag {quoted(name)} twice.")
        tags[name] = value
    return tags


def _check_uses(tags: dict[str, str]) -> None:
    def listed(name: str, default: str) -> set[str]:
        return {each.strip(_SPACE) for each in tags.get(name, default).split(":")}

    if tags.get("v", "DKIM1") != "DKIM1":
        raise Flaw(f"Its version is {quoted(tags['v'])}, and must be `DKIM1`.")
    if "v" in tags and next(iter(tags)) != "v":
        raise Flaw("`v=DKIM1` must come first.")
    if tags.get("k", "rsa") != "rsa":
        raise Flaw(f"Its key type is {quoted(tags['k'])}, and must be `rsa`.")
    if "sha256" not in listed("h", "sha256"):
        raise Flaw("Its `h=` leaves out `sha256`, which Sendy signs with.")
    if not listed("s", "*") & {"*", "email"}:
        raise Flaw("Its `s=` leaves out `email`.")


def _check_key(tags: dict[str, str], public_key: str) -> None:
    if "p" not in tags:
        raise Flaw("It has no key (`p=`).")
    key = "".join(tags["p"].split())
    if not key:
        raise Flaw("Its key is empty, which means revoked.")
    if key != public_key and public_key.startswith(key):
        raise Flaw(
            f"Its key is cut short, at {len(key)} of {len(public_key)} characters. "
            "Split the value into quoted strings of at most 255 characters, in one record."
        )
    try:
        published = load_der_public_key(base64.b64decode(key, validate=True))
    except (ValueError, UnsupportedAlgorithm):
        raise Flaw("Its key is damaged. Look for lost characters, or quotes left over from splitting it.") from None
    if published != load_der_public_key(base64.b64decode(public_key)):
        raise Flaw("It holds another key than this domain's.")
