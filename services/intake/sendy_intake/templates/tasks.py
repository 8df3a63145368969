"""What intake asks of a worker, and what it answers."""

import msgspec

CPU_SECONDS = 1.0
CPU_SECONDS_FOR_EACH_FURTHER_EMAIL = 0.01


class Layer(msgspec.Struct, frozen=True):
    """A template or one of its layouts, in one language."""

    name: str
    subject: str
    html: str
    text: str
    version: int = 0
    locale: str = ""  # the email's, for numbers and dates


class Filling(msgspec.Struct):
    """One email to render."""

    layers: int  # its position in `Render.layers`
    variables_json: bytes
    unsubscribe_url: str | None
    wants_subject: bool


class Render(msgspec.Struct):
    layers: list[list[Layer]]  # each is a template, then its layouts from the inside out
    emails: list[Filling]

    @property
    def size(self) -> int:
        sources = sum(len(each.subject) + len(each.html) + len(each.text) for layers in self.layers for each in layers)
        return sources + sum(len(each.variables_json) for each in self.emails)


class Check(msgspec.Struct):
    sources: list[tuple[str, str]]  # each after the field that it is in
    wants_uses: bool = False

    @property
    def size(self) -> int:
        return sum(len(source) for _, source in self.sources)


Task = Render | Check


class Rendered(msgspec.Struct):
    subject: str
    html: bytes  # UTF-8
    text: bytes
    template: str = ""
    template_version: int = 0
    refusal: str = ""  # why it could not be rendered

    @property
    def size(self) -> int:
        return len(self.subject) + len(self.html) + len(self.text)


class Answer(msgspec.Struct):
    emails: list[Rendered] = []
    variables: list[str] = []  # those that a checked template uses
    uses: list[tuple[tuple[str, ...], str]] = []  # and how, as `samples.Use` has it
    refusal: str = ""  # of the whole task
    field: str = ""  # the one at fault


def cpu_seconds(task: Task) -> float:
    further = len(task.emails) - 1 if isinstance(task, Render) else 0
    return CPU_SECONDS + further * CPU_SECONDS_FOR_EACH_FURTHER_EMAIL
