"""Tables for people and JSON for scripts. Results go to standard output, and all else to standard error."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sendy_common.address_lists.spreadsheet import safe_cell

Item = dict[str, Any]

# What a terminal acts on: control characters, line separators and changes of writing direction.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FRACTION_OF_SECOND = re.compile(r"\.\d+(?=Z$)")


def escape_unprintable() -> None:
    """A letter that the locale lacks must not end a command whose work is already done."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def harmless(text: str) -> str:
    """Subjects, names and providers' replies are other people's text, and are shown but never obeyed."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def note(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def print_json(value: Item | list[Item]) -> None:
    print(json.dumps(value), flush=True)


def print_csv(items: list[Item], columns: Sequence[str]) -> None:
    """In UTF-8 whatever the locale, and with no cell that a spreadsheet would run."""
    table = io.StringIO()
    csv.writer(table).writerows([columns, *([safe_cell(str(item[name])) for name in columns] for item in items)])
    sys.stdout.buffer.write(table.getvalue().encode())


def report(item: Item, as_json: bool, sentence: str) -> None:
    print(json.dumps(item) if as_json else harmless(sentence))


def show(item: Item, as_json: bool, *, without: Sequence[str] = ()) -> None:
    """One field a line, never wrapped, so that values can be copied."""
    if as_json:
        print_json(item)
        return
    cells = {name: text for name in item if name not in without and (text := cell(item, name))}
    width = max(map(len, cells), default=0)
    for name, text in cells.items():
        print(f"{_heading(name):{width}}  {text}")


def show_list(items: list[Item], as_json: bool, columns: Sequence[str]) -> None:
    if as_json:
        print_json(items)
    elif items:
        _print_table(items, [name for name in columns if any(cell(item, name) for item in items)])
    else:
        note("There are none.")


def cell(item: Item, name: str) -> str:
    value = item.get(name, "")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name == "error" and value:
        value = f"{value['code']}: {value['message']}"
    elif name == "tags":
        value = ", ".join(f"{tag['name']}={tag['value']}" for tag in value)
    elif isinstance(value, list):
        value = ", ".join(map(str, value))
    elif isinstance(value, str) and (name == "time" or name.endswith("_at")):  # `low_at` is a number
        value = _FRACTION_OF_SECOND.sub("", value)
    return harmless(str(value))


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts work as done. Shows only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def waiting(description: str) -> AbstractContextManager[object]:
    """For work that cannot be counted."""
    from rich.console import Console

    return Console(stderr=True).status(description)


def _heading(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _print_table(items: list[Item], columns: Sequence[str]) -> None:
    """One line a row, whatever the terminal's width, so that ids and addresses stay whole."""
    from rich.cells import cell_len, set_cell_size

    rows = [[*map(_heading, columns)], *([cell(item, name) for name in columns] for item in items)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())
