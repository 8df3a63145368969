"""What every provider is given, and what it gives back."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from sendy.intake.v1 import internal_pb2 as pb
from sendy_dispatcher import dkim
from sendy_dispatcher.kinds import Kind
from sendy_dispatcher.marks import HEADER
from sendy_dispatcher.messages import Form, Message


@dataclass(slots=True)
class Outgoing:
    job: pb.LeasedJob
    message: Message
    key: dkim.Key
    mark: str
    bounce_address: str | None
    unsubscribe_link: str = ""

    async def signed(self, kind: Kind, *, eight_bit: bool) -> tuple[bytes, Form]:
        """This recipient's headers, and the message that follows them, which all its recipients share."""
        eight_bit &= kind.eight_bit
        signature, form = await self.message.signed(kind, self.key, eight_bit=eight_bit, link=self.unsubscribe_link)
        added = kind.headers(self.mark, bulk=self.job.bulk)
        return b"".join((f"{HEADER}: {self.mark}\r\n".encode(), added, signature)), form


class About(Enum):
    """What an outcome tells of."""

    ONE_MESSAGE = auto()  # or its recipient or sender, so it counts against nothing
    UNCLEAR = auto()  # only its repeating can tell
    LIMIT = auto()  # which may be only this account's
    PROVIDER = auto()  # which counts towards opening its circuit


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: pb.Verdict.ValueType
    reply: str = ""
    delivery_status: str = ""
    about: About = About.ONE_MESSAGE
    # Nothing was sent, and another provider may do better now.
    try_next: bool = False
    # The connection was over before this message began, so a new one may do better.
    connection_spent: bool = False
    # The provider could not be reached or would not let Sendy in, so a login can show when it is back.
    unreachable: bool = False
    # The provider called it permanent. Whether the job fails depends on what it does with other mail.
    may_be_final: bool = False


def accepted(reply: str, delivery_status: str = "") -> Outcome:
    return Outcome(pb.VERDICT_ACCEPTED, reply, delivery_status)


def rejected(reply: str, delivery_status: str = "") -> Outcome:
    return Outcome(pb.VERDICT_FAILED, reply, delivery_status)


def unclear_refusal(reply: str) -> Outcome:
    return Outcome(pb.VERDICT_RETRY, reply, about=About.UNCLEAR, try_next=True, may_be_final=True)


def cannot_carry(reply: str) -> Outcome:
    """The job fails only if every provider on its route says so."""
    return Outcome(pb.VERDICT_FAILED, reply, try_next=True)


def deferred(reply: str, *, about: About = About.ONE_MESSAGE, try_next: bool = False) -> Outcome:
    return Outcome(pb.VERDICT_RETRY, reply, about=about, try_next=try_next)


def provider_down(reply: str, *, unreachable: bool = False) -> Outcome:
    return Outcome(pb.VERDICT_RETRY, reply, about=About.PROVIDER, try_next=True, unreachable=unreachable)


def unconfirmed(cause: str, *, about: About = About.UNCLEAR) -> Outcome:
    """The provider may have the message, so trying another at once would likely deliver it twice."""
    return deferred(f"No confirmation came, so it may have been sent: {cause}", about=about)


class CheckFailed(Exception):
    """A provider could not be reached, or would not let Sendy in."""


class Provider(Protocol):
    async def send(self, outgoing: Outgoing) -> Outcome:
        """Makes one try, with no retry of its own. A failure of the provider is returned, not raised."""

    async def check(self) -> str:
        """Connects and logs in, and sends nothing. Says what it found, or raises `CheckFailed`."""

    async def probe(self) -> None:
        """Raises `CheckFailed` while the provider is unreachable. It sends nothing."""

    async def close(self) -> None: ...
