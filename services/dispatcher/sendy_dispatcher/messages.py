"""A message as the dispatcher holds it: read, fitted to a provider, and hashed once for all its recipients."""

import asyncio
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakValueDictionary

from cachetools import TTLCache

from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_common.errors import SendyError, not_found
from sendy_common.fairness.batcher import Batcher
from sendy_common.fairness.quotas import Turns
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES, MAX_MESSAGE_BYTES
from sendy_common.mail.headers import read_head, without_fields
from sendy_common.mail.transport import make_sendable, spoils_signature
from sendy_dispatcher import dkim
from sendy_dispatcher.kinds import Kind

# Above this, a message of the worst shape would hold the event loop for more than a few milliseconds.
ON_THE_LOOP_BYTES = 32 * 1024
# A large message's recipients come in several leases, so it is kept over the gaps between them.
KEEP_SECONDS = 5
KEEP_BYTES = 2 * MAX_MESSAGE_BYTES

_USABLE_LINK = re.compile(rb"<\s*(?:https?://[^\s/<>]|mailto:[^\s@<>]+(?:@|%40))[^<>]*>", re.IGNORECASE)  # RFC 2369 2
_ONE_CLICK = "List-Unsubscribe: <{}>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n"  # RFC 8058 3.1


async def _sign_all(batch: list[dkim.Unsigned]) -> list[bytes]:
    return await asyncio.to_thread(lambda: [each.sign() for each in batch])


# On threads, so that signing can use other cores. Two keep up with all else that a dispatcher does.
_signers = itertools.cycle([Batcher(_sign_all, max_batch_weight=16) for _ in range(2)])


_SPOILED = (
    "A signed part has 8-bit text, which this provider cannot take, and re-encoding it would break the signature. "
    "Encode the part as quoted-printable or base64 before signing."
)


@dataclass(slots=True)
class Form:
    """A message as one kind of provider must get it."""

    content: bytes
    signable: dkim.Signable
    has_8bit: bool
    has_8bit_headers: bool
    flaw: str = ""  # why it must not go in this form
    signatures: dict[str, bytes] = field(default_factory=dict)  # by selector

    @classmethod
    def of(cls, content: bytes, kind: Kind, seven_bit: bool, gets_link: bool = False) -> "Form":
        if gets_link:  # an unusable one, or half of the pair, would contradict ours
            content = without_fields(content, "list-unsubscribe(?:-post)?")
        try:
            flaw = _SPOILED if seven_bit and spoils_signature(content, eight_bit=False) else ""
            content = kind.clean(make_sendable(content, eight_bit=False) if seven_bit else content)
        except SendyError as error:  # it has too many parts to re-encode, but another provider may take it as it is
            flaw = error.message
        has_8bit = not content.isascii()
        has_8bit_headers = has_8bit and not content[: content.find(b"\r\n\r\n")].isascii()
        return cls(content, dkim.Signable(content, kind.leave_unsigned), has_8bit, has_8bit_headers, flaw)


class Message:
    def __init__(self, account_turn: asyncio.Semaphore) -> None:
        self.content = b""
        # Held by the one job that prepares the message for all its recipients.
        self.lock = asyncio.Lock()
        self._account_turn = account_turn
        self._forms: dict[tuple[str, bool, bool], Form] = {}

    @cached_property
    def has_own_unsubscribe(self) -> bool:
        """Once the message has been read."""
        return bool(_USABLE_LINK.search(read_head(self.content, len(self.content)).first_value("list-unsubscribe")))

    async def signed(self, kind: Kind, key: dkim.Key, *, eight_bit: bool, link: str = "") -> tuple[bytes, Form]:
        """The DKIM header with those for an unsubscribe `link`, and the message that follows them. Signing comes
        last, since it depends on what the provider can carry."""
        async with self.lock:
            shape = kind.name, eight_bit, bool(link)
            form = self._forms[shape] = self._forms.get(shape) or await self._make_form(kind, eight_bit, bool(link))
            if not link:
                if key.selector not in form.signatures:
                    form.signatures[key.selector] = await next(_signers).submit(form.signable.unsigned(key))
                return form.signatures[key.selector], form
        return await next(_signers).submit(form.signable.unsigned(key, _ONE_CLICK.format(link).encode())), form

    async def _make_form(self, kind: Kind, eight_bit: bool, gets_link: bool) -> Form:
        seven_bit = not eight_bit and not self.content.isascii()
        if len(self.content) <= ON_THE_LOOP_BYTES:
            return Form.of(self.content, kind, seven_bit, gets_link)
        async with self._account_turn:  # so that one account cannot take all the threads
            return await asyncio.to_thread(Form.of, self.content, kind, seven_bit, gets_link)


class Messages:
    def __init__(self, intake: QueueServiceStub) -> None:
        self._intake = intake
        self._in_use: WeakValueDictionary[str, Message] = WeakValueDictionary()
        self._turns = Turns(1)
        self._kept: TTLCache[str, Message] = TTLCache(KEEP_BYTES, KEEP_SECONDS, getsizeof=lambda m: len(m.content))

    @contextmanager
    def open(self, job: pb.LeasedJob) -> Iterator[Message]:
        """The one object for the job's email, which may still have to be read."""
        message = self._in_use.get(job.email_id)
        if message is None:
            message = self._in_use[job.email_id] = Message(self._turns.of(job.account_id))
        try:
            yield message
        finally:
            if LARGE_MESSAGE_BYTES < len(message.content) <= KEEP_BYTES:
                self._kept[job.email_id] = message

    async def read(self, message: Message, job: pb.LeasedJob, leased_bodies: Mapping[str, bytes]) -> None:
        if not message.content:
            async with message.lock:
                message.content = message.content or leased_bodies.get(job.email_id) or await self._read_large(job)

    async def forget_unused(self) -> None:
        self._kept.expire()

    async def _read_large(self, job: pb.LeasedJob) -> bytes:
        content = io.BytesIO()
        while content.tell() < job.size_bytes:
            chunk = await self._intake.ReadBody(pb.ReadBodyRequest(email_id=job.email_id, offset=content.tell()))
            if not content.write(chunk.content):
                raise not_found("part of the message")
        return content.getvalue()
