"""Text that knows which of its characters are HTML.

Filters work on text as it was given, and keep each character's mark. So it is escaped once, when a body is finished.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Self, SupportsIndex

from markupsafe import escape

HTML = "h"  # written in the template, or passed through `safe`
GIVEN = "g"  # from a variable
SEALED = "s"  # from a variable, and past the point where `safe` could make it HTML

_RUNS = re.compile(f"{HTML}+|{GIVEN}+|{SEALED}+")


class Text(str):
    __slots__ = ("marks",)
    marks: str  # one for each character

    def __new__(cls, characters: str = "", marks: str = GIVEN) -> Self:
        """A single mark stands for all."""
        text = super().__new__(cls, characters)
        text.marks = marks * len(characters) if len(marks) == 1 else marks
        return text

    def __getitem__(self, where: SupportsIndex | slice) -> "Text":
        return Text(super().__getitem__(where), self.marks[where])

    @property
    def is_literal(self) -> bool:
        return not self.marks.strip(HTML)

    @property
    def has_tag(self) -> bool:
        return any(mark == HTML and "<" in run for run, mark in self.runs())

    def runs(self) -> Iterator[tuple[str, str]]:
        characters = str(self)
        return ((characters[run.start() : run.end()], run[0][0]) for run in _RUNS.finditer(self.marks))

    def remarked(self, old: str, new: str) -> "Text":
        return Text(self, self.marks.replace(old, new))

    def sealed(self) -> "Text":
        return self.remarked(GIVEN, SEALED)

    def mapped(self, change: Callable[[str], str]) -> "Text":
        return concatenated(Text(change(run), mark) for run, mark in self.runs())

    def recoded(self, characters: str) -> "Text":
        """What this became by an encoding or a decoding, which is never HTML."""
        return Text(characters, SEALED if SEALED in self.marks else GIVEN)

    def around(self, spans: Iterable[tuple[int, int]]) -> list["Text"]:
        """The pieces that are left without these spans."""
        edges = [0, *(edge for span in spans for edge in span), len(self)]
        return [self[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    def as_html(self) -> str:
        return "".join(run if mark == HTML else escape(run) for run, mark in self.runs())


def concatenated(pieces: Iterable[Text], between: Text | None = None) -> Text:
    pieces, between = list(pieces), between or _NOTHING
    return Text(between.join(pieces), between.marks.join(piece.marks for piece in pieces))


def spans(pattern: str, text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(pattern, text)]


_NOTHING = Text()
