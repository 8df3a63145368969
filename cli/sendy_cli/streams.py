"""`sendy streams`."""

from enum import StrEnum
from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import as_account, segment
from sendy_cli.exits import Exit, fail
from sendy_cli.options import AsJson, group

app = group("Keep the account's kinds of mail apart.")


class Kind(StrEnum):
    TRANSACTIONAL = "transactional"
    BULK = "bulk"


_KIND = typer.Option(help="Bulk mail gives way to transactional mail, and carries a link to unsubscribe.")
_VIEWABLE = typer.Option("--viewable/--not-viewable", help="Whether the content of its emails may be read back.")


@app.command("list")
def list_streams(as_json: AsJson = False) -> None:
    """List the streams."""
    with as_account() as api:
        output.show_list(list(api.every("/streams")), as_json, ["name", "kind", "viewable", "created_at"])


@app.command()
def create(
    name: str,
    kind: Annotated[Kind, _KIND] = Kind.TRANSACTIONAL,
    viewable: Annotated[bool, _VIEWABLE] = False,
    as_json: AsJson = False,
) -> None:
    """Make a stream."""
    with as_account() as api:
        output.show(api.post("/streams", name=name, kind=kind, viewable=viewable), as_json)


@app.command()
def show(name: str, as_json: AsJson = False) -> None:
    """Look up a stream."""
    with as_account() as api:
        output.show(api.get(f"/streams/{segment(name)}"), as_json)


@app.command()
def update(
    name: str,
    kind: Annotated[Kind | None, _KIND] = None,
    viewable: Annotated[bool | None, _VIEWABLE] = None,
    as_json: AsJson = False,
) -> None:
    """Change a stream, and with it the mail that it already has."""
    changes = {field: value for field, value in (("kind", kind), ("viewable", viewable)) if value is not None}
    if not changes:
        fail(Exit.BAD_INPUT, "Give --kind, --viewable or --not-viewable.")
    with as_account() as api:
        output.show(api.call("PATCH", f"/streams/{segment(name)}", json=changes), as_json)


@app.command()
def delete(name: str, as_json: AsJson = False) -> None:
    """Delete a stream that has no queued jobs."""
    with as_account() as api:
        deleted = api.call("DELETE", f"/streams/{segment(name)}")
    output.report(deleted, as_json, f"Deleted {name}. Those who unsubscribed from it stay unsubscribed.")
