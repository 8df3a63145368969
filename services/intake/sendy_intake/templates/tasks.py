"""What intake asks of a worker, and what it answers. Each travels as MessagePack after its length."""

import struct

import msgspec

LENGTH = struct.Struct("!I")

CPU_SECONDS = 1.0
CPU_SECONDS_FOR_EACH_FURTHER_EMAIL = 0.01


class Layer(msgspec.Struct, frozen=True, array_like=True):
    """A template or one of its layouts, in one language."""

    name: str
    subject: str
    html: str
    text: str


class Filling(msgspec.Struct, array_like=True):
    """One email to render."""

    layers: int  # its position in `Render.layers`
    variables_json: bytes
    unsubscribe_url: str | None
    wants_subject: bool
    where: str  # what an error about it starts with


class Render(msgspec.Struct, tag=True, array_like=True):
    layers: list[list[Layer]]  # each is a template, then its layouts from the inside out
    emails: list[Filling]


class Check(msgspec.Struct, tag=True, array_like=True):
    sources: list[tuple[str, str]]  # each after the field that holds it


Task = Render | Check


class Rendered(msgspec.Struct, array_like=True):
    subject: str
    html: bytes  # UTF-8
    text: bytes

    @property
    def size(self) -> int:
        return len(self.subject) + len(self.html) + len(self.text)


class Answer(msgspec.Struct, array_like=True):
    emails: list[Rendered] = []
    variables: list[str] = []  # those that a checked template uses
    refusal: str = ""
    ends_round: bool = False


def cpu_seconds(task: Task) -> float:
    further = len(task.emails) - 1 if isinstance(task, Render) else 0
    return CPU_SECONDS + further * CPU_SECONDS_FOR_EACH_FURTHER_EMAIL


def framed(message: object) -> bytes:
    data = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(data)) + data
