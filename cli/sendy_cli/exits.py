"""Exit codes. Scripts rely on them, so they may grow but never change."""

import sys
from enum import IntEnum
from typing import NoReturn

import typer

from sendy_cli.output import harmless


class Exit(IntEnum):
    FELL_SHORT = 1  # the command ran, and found differences, bad rows, failed jobs or missing records
    BAD_INPUT = 2  # as for a wrong option
    TRY_AGAIN = 3
    KEY_REFUSED = 4
    NOT_FOUND = 5
    CONFLICT = 6
    MAY_NOT_SEND = 7
    BAD_SETTING = 78  # as for the services


_BY_STATUS = {
    400: Exit.BAD_INPUT,
    401: Exit.KEY_REFUSED,
    402: Exit.MAY_NOT_SEND,
    403: Exit.MAY_NOT_SEND,
    404: Exit.NOT_FOUND,
    409: Exit.CONFLICT,
    413: Exit.BAD_INPUT,
}


def exit_for(status: int, error_name: str) -> Exit:
    return Exit.KEY_REFUSED if error_name == "permission_denied" else _BY_STATUS.get(status, Exit.TRY_AGAIN)


def fail(code: Exit, message: str) -> NoReturn:
    print(harmless(message), file=sys.stderr)
    raise typer.Exit(code.value)
