"""`sendy streams` and `sendy content`."""

from enum import StrEnum
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import as_account, segment
from sendy_cli.exits import Exit, fail
from sendy_cli.options import USERS, AsJson, group

app = group("Keep the account's kinds of mail apart.")
content_app = typer.Typer()


class Kind(StrEnum):
    TRANSACTIONAL = "transactional"
    BULK = "bulk"


class Body(StrEnum):
    TEXT = "text"
    HTML = "html"


_KIND = typer.Option(help="Bulk mail gives way to transactional mail, and carries a link to unsubscribe.")
_VIEWABLE = typer.Option("--viewable/--not-viewable", help="Whether the content of its emails may be read back.")
_OPENS = typer.Option(help="Whether new HTML mail gets an image that tells when it is opened.")
_CLICKS = typer.Option(help="Whether the links in new HTML mail tell when they are followed.")
_TITLE = typer.Option(help="What the unsubscribe page calls the stream.")


@app.command("list")
def list_streams(as_json: AsJson = False) -> None:
    """List the streams."""
    with as_account() as api:
        output.show_list(list(api.every("/streams")), as_json, ["name", "kind", "viewable", "paused", "created_at"])


@app.command()
def create(
    name: str,
    kind: Annotated[Kind, _KIND] = Kind.TRANSACTIONAL,
    viewable: Annotated[bool, _VIEWABLE] = False,
    title: Annotated[str, _TITLE] = "",
    track_opens: Annotated[bool, _OPENS] = False,
    track_clicks: Annotated[bool, _CLICKS] = False,
    as_json: AsJson = False,
) -> None:
    """Make a stream."""
    tracking = {"track_opens": track_opens, "track_clicks": track_clicks}
    with as_account() as api:
        output.show(api.post("/streams", name=name, kind=kind, viewable=viewable, title=title, **tracking), as_json)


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
    title: Annotated[str | None, _TITLE] = None,
    track_opens: Annotated[bool | None, _OPENS] = None,
    track_clicks: Annotated[bool | None, _CLICKS] = None,
    as_json: AsJson = False,
) -> None:
    """Change a stream, and with it the mail that it already has."""
    given = {"kind": kind, "viewable": viewable, "title": title}
    given |= {"track_opens": track_opens, "track_clicks": track_clicks}
    changes = {field: value for field, value in given.items() if value is not None}
    if not changes:
        fail(Exit.BAD_INPUT, "Give a setting such as --kind, --viewable or --not-viewable.")
    with as_account() as api:
        output.show(api.call("PATCH", f"/streams/{segment(name)}", json=changes), as_json)


@app.command()
def pause(name: str, as_json: AsJson = False) -> None:
    """Pause a stream. Its mail is still taken, and waits."""
    with as_account() as api:
        output.show(api.call("PATCH", f"/streams/{segment(name)}", json={"paused": True}), as_json)


@app.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Let a paused stream's mail go."""
    with as_account() as api:
        output.show(api.call("PATCH", f"/streams/{segment(name)}", json={"paused": False}), as_json)


@app.command()
def delete(name: str, as_json: AsJson = False) -> None:
    """Delete a stream that has no queued jobs."""
    with as_account() as api:
        deleted = api.call("DELETE", f"/streams/{segment(name)}")
    output.report(deleted, as_json, f"Deleted {name}. Those who unsubscribed from it stay unsubscribed.")


@content_app.command(rich_help_panel=USERS)
def content(
    email_id: Annotated[UUID, typer.Argument(metavar="EMAIL_ID")],
    only: Annotated[Body | None, typer.Option(help="Print just this body.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show an email's headers, text and attachments, if its stream is viewable."""
    with as_account() as api:
        email = api.get(f"/emails/{email_id}/content")
    if email["truncated"]:
        output.note("The body is too long to be given whole.")
    if as_json:
        output.print_json({only: email[only]} if only else email)
    elif only and not email[only]:
        fail(Exit.FELL_SHORT, f"The email has no {only} body.")
    elif only:
        _print_lines(email[only])
    else:
        for name, values in sorted(email["headers"].items()):
            _print_lines("\n".join(f"{name}: {value}" for value in values.split("\n")))
        _print_lines("\n" + (email["text"] or email["html"]))
        if email["attachments"]:
            print()
            output.show_list(email["attachments"], False, ["filename", "content_type", "size"])


def _print_lines(text: str) -> None:
    for line in text.removesuffix("\n").split("\n"):
        print("\t".join(map(output.harmless, line.split("\t"))))
