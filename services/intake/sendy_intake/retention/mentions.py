"""Finds the emails that name an address in their text. No index can do that, so each is read."""

import asyncio
import html
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from sendy_common.errors import SendyError
from sendy_common.fields.addresses import Address, unicode_domain
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.mail.parts import parse
from sendy_common.mail.words import decode_words
from sendy_common.rpc.auth import Caller
from sendy_intake.jobs import bodies
from sendy_intake.jobs.queue import Queue
from sendy_intake.retention import erasure_store

# The rest of a larger message is attachments, which come after its text.
SEARCHED_BYTES = LARGE_MESSAGE_BYTES
BODIES_AT_A_TIME = 50


async def find(queue: Queue, caller: Caller, email_ids: Sequence[str], address: Address) -> list[str]:
    """The first job of each of these emails that names the address and is not erased yet."""
    in_body = []
    for at in range(0, len(email_ids), BODIES_AT_A_TIME):
        async with queue.db.search(caller.account_id) as tx:
            starts = await bodies.read_many(tx, queue.sealer, email_ids[at : at + BODIES_AT_A_TIME], SEARCHED_BYTES)
        in_body += await asyncio.to_thread(_those_naming, address, starts)
    async with queue.db.search(caller.account_id) as tx:
        return await erasure_store.find_by_text(tx, email_ids, _pattern(address), also=in_body)


def _those_naming(address: Address, starts: Mapping[str, bytes]) -> list[str]:
    return [email_id for email_id, start in starts.items() if is_named(address, start)]


def is_named(address: Address, message: bytes) -> bool:
    """The message may be cut short."""
    domains, pattern = _spellings_of_domain(address), re.compile(_pattern(address))
    likely = (text for text in map(str.lower, _texts(message)) if any(domain in text for domain in domains))
    return any(pattern.search(unquote(html.unescape(text))) for text in likely)


def _texts(message: bytes) -> Iterator[str]:
    """Each part's headers and content, decoded."""
    try:
        root = parse(message[: message.rfind(b"\n") + 1])  # half a line of base64 would not decode
    except SendyError:  # it has too many parts
        yield message.decode(errors="replace")
        return
    for part in root.walk():
        yield decode_words(part.head.block.decode(errors="replace"))
        yield part.text()


def _spellings_of_domain(address: Address) -> list[str]:
    return sorted({address.domain, unicode_domain(address.domain)})


def _pattern(address: Address) -> str:
    """A regular expression, for Python and Postgres, for the address and for no longer one that contains it.

    It also finds it in a URL, and in a return address such as bounces-ada=example.org@shop.example.
    """
    local_part, domain = re.escape(address.local_part.lower()), "|".join(map(re.escape, _spellings_of_domain(address)))
    quote = "(^|[^a-z0-9])'"  # and not the apostrophe of o'brien
    before = f"(^|[^a-z0-9._+'-]|{quote}){local_part}(@|%40)|(^|[^a-z0-9._']|{quote}){local_part}="
    return f"({before})({domain})($|[^a-z0-9.-]|[.-]($|[^a-z0-9]))"
