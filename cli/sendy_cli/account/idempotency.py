"""The idempotency key of a command that sends."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import typer

from sendy_cli import output
from sendy_cli.exits import Exit, fail


def run_again(key: str) -> str:
    return f"run again with --key {shlex.quote(key)}"


@contextmanager
def under_key(given: str | None) -> Iterator[str]:
    """Gives the key. If the command stops without an answer, it tells the key to try again with."""
    key = f"cli/{uuid4()}" if given is None else given.strip()
    if not (0 < len(key) <= 256 and key.isascii() and key.isprintable()):
        fail(Exit.BAD_INPUT, "--key must be 1 to 256 printable ASCII characters.")
    try:
        yield key
    except (typer.Exit, KeyboardInterrupt) as stop:
        if not isinstance(stop, typer.Exit) or stop.exit_code == Exit.TRY_AGAIN:
            output.note(f"The mail may be queued. To be sure without sending twice, {run_again(key)}")
        raise
