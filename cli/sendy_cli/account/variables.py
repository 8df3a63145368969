"""The options that fill in a template."""

import json
from typing import Annotated, Any

import typer

from sendy_cli.exits import Exit, fail

Locale = Annotated[str | None, typer.Option(help="The template's language, such as de-CH.")]
Variables = Annotated[list[str] | None, typer.Option(metavar="NAME=TEXT", help="A variable. May be repeated.")]
VariablesFile = Annotated[
    typer.FileBinaryRead | None, typer.Option(help="Variables as a JSON object, or - for standard input.")
]


def read_variables(pairs: list[str] | None, file: typer.FileBinaryRead | None) -> dict[str, Any]:
    """A pair wins over the file. `user.name=Ada` sets a member of `user`."""
    try:
        variables = json.loads(file.read()) if file else {}
        json.dumps(variables, allow_nan=False)  # which refuses NaN and 1e999
    except (ValueError, RecursionError) as error:
        fail(Exit.BAD_INPUT, f"--vars-file is not JSON: {error}")
    if not isinstance(variables, dict):
        fail(Exit.BAD_INPUT, "--vars-file must hold a JSON object.")
    for pair in pairs or []:
        path, found, text = pair.partition("=")
        *parents, name = path.strip().split(".")
        if not (found and name):
            fail(Exit.BAD_INPUT, f"--var must be NAME=TEXT, not {pair!r}.")
        within = variables
        for parent in parents:
            if not isinstance(within := within.setdefault(parent, {}), dict):
                fail(Exit.BAD_INPUT, f"--var cannot set {path!r}, since {parent!r} is not an object.")
        within[name] = text
    return variables
