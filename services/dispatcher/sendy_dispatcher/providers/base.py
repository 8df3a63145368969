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
        return b"".join((f"{HEADER}: {self.mark}\r\n".encode(), kind.headers(self.mark), signature)), form


class About(Enum):
    """What an outcome tells of."""

    ONE_ADDRESS = auto()  # this recipient or sender, so it counts against nothing
    CONTENT = auto()  # by its words, though some providers say so of all mail once they distrust the operator
    UNCLEAR = auto()  # only its repeating can tell
    PROVIDER = auto()  # which counts towards opening its circuit


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: pb.Verdict.ValueType
    reply: str = ""
    delivery_status: str = ""
    about: About = About.ONE_ADDRESS
    # Nothing was sent, and another provider may do better now.
    try_next: bool = False
    # The connection was over before this message began, so a new one may do better.
    connection_spent: bool = False


def accepted(reply: str, delivery_status: str = "") -> Outcome:
    return Outcome(pb.VERDICT_ACCEPTED, reply, delivery_status)


def rejected(reply: str, delivery_status: str = "", *, about: About = About.ONE_ADDRESS) -> Outcome:
    return Outcome(pb.VERDICT_FAILED, reply, delivery_status, about)


def cannot_carry(reply: str) -> Outcome:
    """The job fails only if every provider on its route says so."""
    return Outcome(pb.VERDICT_FAILED, reply, try_next=True)


def deferred(reply: str, *, about: About = About.ONE_ADDRESS, try_next: bool = False) -> Outcome:
    return Outcome(pb.VERDICT_RETRY, reply, about=about, try_next=try_next)


def provider_down(reply: str) -> Outcome:
    return deferred(reply, about=About.PROVIDER, try_next=True)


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

    async def close(self) -> None: ...
