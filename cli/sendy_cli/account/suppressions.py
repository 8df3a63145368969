"""`sendy suppressions`."""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.account import importing
from sendy_cli.api import RETRIES, as_account, segment
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, group
from sendy_common.address_lists.entries import UnreadableList
from sendy_common.address_lists.reading import decoded, read_list
from sendy_common.address_lists.spreadsheet import safe_cell
from sendy_common.delivery import Reason

COLUMNS = ("address", "reason", "job_id", "created_at")

app = group("Keep the addresses that the account no longer writes to.")


OnlyReason = Annotated[Reason | None, typer.Option(help="Only entries with this reason.")]
OnStream = Annotated[str | None, typer.Option(help="On this stream only. The default is the whole account.")]
OfStream = Annotated[
    str | None, typer.Option(help="The entries of this stream, or '*' for all. The default is the whole account's.")
]


@app.command("list")
def list_entries(
    search: Annotated[str | None, typer.Option(help="Only addresses that contain this text.")] = None,
    reason: OnlyReason = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    stream: OfStream = None,
) -> None:
    """List entries, newest first."""
    with as_account() as api:
        entries = api.newest("/suppressions", limit, search=search, reason=reason, stream=stream)
    output.show_list(entries, as_json, (*COLUMNS, "stream"))


@app.command()
def add(address: str, reason: Reason = Reason.MANUAL, as_json: AsJson = False, stream: OnStream = None) -> None:
    """Add an address."""
    with as_account() as api:
        output.show(api.post("/suppressions", address=address, reason=reason, stream=stream), as_json)


@app.command()
def show(address: str, as_json: AsJson = False, stream: OnStream = None) -> None:
    """Look up an address. Exits with 5 if it is not listed."""
    with as_account() as api:
        output.show(api.get(_path(address), stream=stream), as_json)


@app.command()
def remove(address: str, as_json: AsJson = False, stream: OnStream = None) -> None:
    """Remove an address, so that it can be written to again."""
    with as_account() as api:
        removed = api.call("DELETE", _path(address), params={"stream": stream} if stream else {})
    output.report(removed, as_json, f"Removed {address}.")


@app.command("import")
def import_entries(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="CSV, a provider's JSON, or one address a line. - is standard input.")
    ],
    column: Annotated[str | None, typer.Option(help="The heading above the addresses, if it is not found.")] = None,
    reason: Annotated[Reason, typer.Option(help="For rows that give no reason that Sendy knows.")] = Reason.MANUAL,
    encoding: Annotated[str, typer.Option(help="If it is not UTF-8, UTF-16 or Windows-1252.")] = "",
    as_json: AsJson = False,
    include_soft: Annotated[bool, typer.Option("--include-soft", help="Add soft bounces too, with --reason.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be added, and change nothing.")] = False,
    stream: Annotated[str, typer.Option(help="For rows that name no stream, except bounces and complaints.")] = "",
) -> None:
    """Add a list from another provider or a spreadsheet. Safe to run again. Exits with 1 if any row is bad."""
    if reason is Reason.UNSUBSCRIBE and not stream:
        fail(Exit.BAD_INPUT, "--reason unsubscribe needs a --stream. To block all mail to them, use --reason manual.")
    try:
        listed = read_list(file.read().decode(encoding) if encoding else decoded(file.read()), column)
    except LookupError:
        fail(Exit.BAD_INPUT, f"--encoding {encoding} is not a known encoding.")
    except UnicodeError:
        fail(Exit.BAD_INPUT, f"The file is not {encoding} text. Save it as CSV in UTF-8, or give its --encoding.")
    except UnreadableList as error:
        fail(Exit.BAD_INPUT, str(error))
    if include_soft:
        listed.entries += (entry._replace(reason=None) for entry in listed.soft_bounces)
        listed.soft_bounces = []
    importing.run(listed, reason.value, dry_run=dry_run, as_json=as_json, stream=stream)


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(dir_okay=False, help="The default is standard output.")] = None,
    reason: OnlyReason = None,
    stream: OfStream = None,
) -> None:
    """Write the list as CSV. With --stream, it has a column for that."""
    columns = (*COLUMNS, "stream") if stream else COLUMNS
    table = io.StringIO()  # nothing is written until all is here: half a list would pass for a whole one
    writer = csv.writer(table)
    writer.writerow(columns)
    with as_account() as api, output.progress("Exporting") as advance:
        for entry in api.every("/suppressions", retries=RETRIES, reason=reason, stream=stream):
            writer.writerow([safe_cell(entry[name]) for name in columns])
            advance(1)
    if file is None or file == Path("-"):
        sys.stdout.buffer.write(table.getvalue().encode())
        return
    try:
        file.write_bytes(table.getvalue().encode())
    except OSError as error:
        fail(Exit.BAD_INPUT, f"Could not write {file}: {error.strerror}.")


def _path(address: str) -> str:
    return f"/suppressions/{segment(address)}"
