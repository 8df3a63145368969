"""What every provider is given, and what it gives back."""

import asyncio
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.batcher import Batcher
from sendy_common.limits import LARGE_MESSAGE_BYTES
from sendy_common.mail.transport import make_sendable
from sendy_dispatcher import dkim
from sendy_dispatcher.marks import HEADER


async def _sign_all(batch: list[dkim.Unsigned]) -> list[bytes]:
    return await asyncio.to_thread(lambda: [each.sign() for each in batch])


# On threads, so that signing can use other cores. Two keep up with all else that a dispatcher does.
_signers = itertools.cycle([Batcher(_sign_all, max_batch_weight=16) for _ in range(2)])


@dataclass(slots=True)
class Outgoing:
    job_id: str
    return_address: str
    recipient: str
    content: bytes
    key: dkim.Key
    mark: str

    async def signed(self, *, eight_bit: bool, leave_unsigned: Collection[str] = ()) -> bytes:
        """The bytes to send. Signing comes last, since it depends on what the provider can carry."""
        if len(self.content) > LARGE_MESSAGE_BYTES:
            content, unsigned = await asyncio.to_thread(self._prepared, eight_bit, leave_unsigned)
        else:
            content, unsigned = self._prepared(eight_bit, leave_unsigned)
        return b"".join((f"{HEADER}: {self.mark}\r\n".encode(), await next(_signers).submit(unsigned), content))

    def _prepared(self, eight_bit: bool, leave_unsigned: Collection[str]) -> tuple[bytes, dkim.Unsigned]:
        content = self.content
        if not eight_bit and not content.isascii():
            content = make_sendable(content, eight_bit=False)
        return content, dkim.prepare(content, self.key, leave_unsigned)


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: pb.Verdict.ValueType
    reply: str = ""
    delivery_status: str = ""
    # Nothing was sent and the fault is not the message's, so another provider may take it now.
    try_next: bool = False
    # The provider as a whole is in trouble, which counts towards opening its circuit.
    provider_fault: bool = False
    # The connection was over before this message began, so a new one may do better.
    connection_spent: bool = False


def accepted(reply: str, delivery_status: str = "") -> Outcome:
    return Outcome(pb.VERDICT_ACCEPTED, reply, delivery_status)


def rejected(reply: str, delivery_status: str = "") -> Outcome:
    return Outcome(pb.VERDICT_FAILED, reply, delivery_status)


def deferred(reply: str, *, try_next: bool = False) -> Outcome:
    return Outcome(pb.VERDICT_RETRY, reply, try_next=try_next)


def provider_down(reply: str) -> Outcome:
    return Outcome(pb.VERDICT_RETRY, reply, try_next=True, provider_fault=True)


def unconfirmed(cause: str) -> Outcome:
    """The provider may have the message, so trying another at once would likely deliver it twice."""
    return Outcome(pb.VERDICT_RETRY, f"No confirmation came, so it may have been sent: {cause}", provider_fault=True)


class Provider(Protocol):
    async def send(self, message: Outgoing) -> Outcome:
        """Makes one try, with no retry of its own. A failure of the provider is returned, not raised."""

    async def close(self) -> None: ...
