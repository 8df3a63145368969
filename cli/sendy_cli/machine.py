"""`sendy init`, `up` and `doctor`, and how the other commands find a data folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.exits import Exit
from sendy_cli.options import AsJson
from sendy_cli.running import PANEL
from sendy_deploy.local import StartError
from sendy_deploy.machine.folder import USUAL_PATH, Folder

app = typer.Typer()
Data = Annotated[Path | None, typer.Option(help=f"The data folder. The default is SENDY_DATA, or else {USUAL_PATH}.")]

_NEED_NO_FOLDER = ("dev", "serve", "envoy-config", "init", "up", "doctor")
_NEED_POSTGRES_TOOLS = ("backup", "restore")


def use_data_folder(data: Path | None, command: str | None) -> None:
    """Gives the command the folder's settings. The usual folder counts only if no variable says otherwise."""
    if data:
        os.environ["SENDY_DATA"] = str(data)
    given = {name for name in os.environ if name.startswith("SENDY_")} - {"SENDY_CACHE"}
    folder = _folder(None)
    is_meant = os.environ.get("SENDY_DATA") or (not given and os.access(folder.settings_file, os.R_OK))
    if is_meant and command not in _NEED_NO_FOLDER:
        with _explaining():
            os.environ.update(folder.environment())
            if command in _NEED_POSTGRES_TOOLS and (folder.path / "postgres").exists():
                from sendy_deploy.local.programs import Programs

                os.environ["PATH"] = f"{Programs().postgres_bin}{os.pathsep}{os.environ['PATH']}"


def _folder(data: Path | None) -> Folder:
    return Folder(data or Path(os.environ.get("SENDY_DATA") or USUAL_PATH))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except StartError as error:
        sys.exit(str(error))


@app.command(rich_help_panel=PANEL)
def init(
    hostname: Annotated[str, typer.Option(help="This machine's public name, such as mail.example.com.")],
    provider: Annotated[list[str], typer.Option(metavar="URL", help="Where mail goes. Repeat it for a fallback.")],
    domain: Annotated[str | None, typer.Option(help="To send from. The default is the one above the hostname.")] = None,
    cert: Annotated[Path | None, typer.Option(help="A certificate chain to copy. The default is self-signed.")] = None,
    key: Annotated[Path | None, typer.Option(help="The key of that certificate.")] = None,
    user: Annotated[str | None, typer.Option(help="Who runs it. For root the default is a new user, sendy.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any setting.")] = None,
    data: Data = None,
) -> None:
    """Set this machine up for production, and print the steps that are left."""
    from sendy_deploy.machine.init import Wishes, init

    with _explaining():
        print(init(_folder(data), Wishes(hostname, provider, domain, cert, key, user, settings or [])))


@app.command(rich_help_panel=PANEL)
def up(
    data: Data = None,
    servers_only: Annotated[bool, typer.Option("--servers-only", help="Only Postgres and Kafka, to restore.")] = False,
    fetch_only: Annotated[bool, typer.Option("--fetch-only", help="Only fetch the programs that it lacks.")] = False,
) -> None:
    """Run what `sendy init` set up, migrating it first if need be."""
    from sendy_deploy.machine.up import up

    with _explaining():
        up(_folder(data), servers_only=servers_only, fetch_only=fetch_only)


@app.command(rich_help_panel=PANEL)
def doctor(data: Data = None, as_json: AsJson = False) -> None:
    """Check what `sendy init` set up, and give the cure for each problem. Exits 1 if there is one."""
    from sendy_deploy.machine.doctor import examine

    found: list[output.Item] = []
    with _explaining():
        for check, finding in examine(_folder(data)):
            found.append({"check": check, "ok": not finding.cure, **finding._asdict()})
            if not as_json:
                print(f"{'PROBLEM' if finding.cure else 'ok':9}{check:13}{output.harmless(finding.detail)}", flush=True)
                if finding.cure:
                    print(f"{'':22}{output.harmless(finding.cure)}")
    if as_json:
        output.print_json(found)
    if not all(each["ok"] for each in found):
        raise typer.Exit(Exit.FELL_SHORT.value)
