"""What someone else changed in a template while it was being edited."""

import difflib
from collections.abc import Mapping
from typing import NamedTuple

# Comparing takes time as the square of this.
MAX_LINES_COMPARED = 2000


class Difference(NamedTuple):
    part: str
    is_contested: bool  # the editor changed it too
    lines: list[str]  # each begins with `+`, `-` or a space


def merged(base: Mapping[str, str], theirs: Mapping[str, str], mine: Mapping[str, str]) -> dict[str, str]:
    """Their parts, but for those that the editor changed."""
    return {part: theirs[part] if text == base[part] else text for part, text in mine.items()}


def differences(base: Mapping[str, str], theirs: Mapping[str, str], mine: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(part, mine[part] not in (before, theirs[part]), _compared(before, theirs[part]))
        for part, before in base.items()
        if theirs[part] != before
    ]


def _compared(before: str, after: str) -> list[str]:
    old, new = before.splitlines(), after.splitlines()
    if max(len(old), len(new)) > MAX_LINES_COMPARED:
        return [" It is too long to compare here. Their text is under Versions."]
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines]
