"""Options that several commands take."""

import sys
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli.exits import Exit, fail

USERS = "For accounts"
OPERATORS = "For operators"
DEFAULT_LIMIT = 50

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=0, help="The most to list. 0 is all.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
ForAccount = Annotated[UUID | None, typer.Option("--account", help="Act on this account, as the operator.")]
AccountId = Annotated[UUID, typer.Argument(metavar="ACCOUNT_ID")]


def group(help_text: str) -> typer.Typer:
    return typer.Typer(help=help_text, no_args_is_help=True)


def rfc_3339(text: str) -> str:
    try:
        given = datetime.fromisoformat(text.strip().upper())
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):
        raise typer.BadParameter(f"{text!r} is not a time like 2027-01-31 or 2027-01-31T09:30+01:00.") from None


def time_option(help_text: str) -> object:
    return typer.Option(parser=rfc_3339, metavar="TIME", help=f"{help_text} UTC, unless it has an offset.")


def confirm(question: str, yes: bool) -> None:
    """For what cannot be undone."""
    if yes:
        return
    if not sys.stdin.isatty():
        fail(Exit.BAD_INPUT, f"{question} Add --yes to confirm.")
    typer.confirm(question, abort=True, err=True)
