"""Reads the `From` of a message that came by SMTP. The domain read here must be the one that the recipient's mail
reader shows, so a header that readers could take in two ways is either written afresh or refused."""

import email.policy
import re
from email.errors import InvalidHeaderDefect
from functools import lru_cache
from typing import NamedTuple

from sendy_common.errors import bad_field
from sendy_common.fields import quoted, storable
from sendy_common.fields.addresses import parse_address
from sendy_common.mail.words import MAX_WORD_BYTES, split_name, with_name
from sendy_intake.submissions.parsed_email import Mailbox

MAX_FROM_BYTES = 2000

_QUOTED_NAME = re.compile(r'"(?:[^"\\]|\\.)*+"\s*<[^<>]*>')
_ADDRESS = re.compile(r"[^\s@]@[^\s@]")


class Sender(NamedTuple):
    mailbox: Mailbox
    mended: str = ""  # a header to send in place of the one that came


@lru_cache(maxsize=2000)
def read_sender(value: str) -> Sender:
    if mailbox := _strictly(value):
        return Sender(mailbox)
    if (named := split_name(value)) and (_QUOTED_NAME.fullmatch(value) or not _shows_another_address(*named)):
        name = storable(named[0], MAX_FROM_BYTES).strip()
        if len(name.encode()) <= MAX_WORD_BYTES and (bare := _strictly(f"<{named[1]}>")):
            return Sender(Mailbox(name, bare.address), f"From: {with_name(name, bare.address.text)}\r\n")
    if value.count("@") == 1 and " " not in (address := named[1] if named else value):
        parse_address("From", address)  # which says more of what is wrong with it
    raise bad_field("From", f"must be one address, like Ada <ada@example.com>, not {quoted(value)}.")


def _shows_another_address(name: str, address: str) -> bool:
    return name.lower() != address.lower() and _ADDRESS.search(name) is not None


def _strictly(value: str) -> Mailbox | None:
    """None unless it is one mailbox as RFC 5322 writes them."""
    try:
        header = email.policy.default.header_factory("From", value)
        [address] = header.addresses
        doubts = [defect for defect in header.defects if isinstance(defect, InvalidHeaderDefect)]
        # Harmless, and common from libraries that put a long name in several encoded words.
        if any("encoded word" not in str(doubt) for doubt in doubts) or "=?" in address.addr_spec:
            return None
        name, addr_spec = address.display_name, address.addr_spec
    except Exception:  # the parser raises all manner of errors on bad input
        return None
    if addr_spec.rpartition("@")[2] not in value:  # it was hidden in an encoded word
        raise bad_field("From", f"must show its address unencoded, not as {quoted(value)}.")
    # The parser drops quotes that only a misplaced period calls for.
    in_quotes = f'"{address.username}"@{address.domain}'
    return Mailbox(storable(name), parse_address("From", in_quotes if in_quotes in value else addr_spec))
