"""The commands that run Sendy. Each imports what it needs itself, so that the others start quickly."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sendy_deploy import services

PANEL = "Run Sendy"

app = typer.Typer()
if TYPE_CHECKING:
    Service = StrEnum
else:
    Service = StrEnum("Service", {name: name for name in services.SERVICES})


@app.command(rich_help_panel=PANEL)
def dev(
    data: Annotated[Path, typer.Option(help="The folder for data, keys and logs.")] = Path(".sendy"),
    free_ports: Annotated[bool, typer.Option("--free-ports", help="Pick unused ports.")] = False,
    replicas: Annotated[int, typer.Option(min=1, max=8, help="Replicas of intake and the dispatcher.")] = 1,
) -> None:
    """Run everything on this machine, with a local inbox."""
    from sendy_deploy.local import StartError
    from sendy_deploy.local.dev import run_dev

    try:
        run_dev(data, free_ports=free_ports, replicas=replicas)
    except StartError as error:
        sys.exit(str(error))


@app.command(rich_help_panel=PANEL)
def serve(service: Service) -> None:
    """Run one service, set up by SENDY_* variables."""
    services.serve(service.value)


@app.command(rich_help_panel=PANEL)
def migrate(
    only: Annotated[list[Service] | None, typer.Argument(metavar="[SERVICE]...", help="The default is all.")] = None,
) -> None:
    """Bring the databases up to date. Safe to run again, or twice at once."""
    from sendy_common.runtime.settings import database_urls
    from sendy_deploy.upgrade import UpgradeError, upgrade

    chosen = [name for name in services.WITH_DATABASE if not only or name in only]
    database_urls(chosen)  # so that every setting that is missing is named at once
    try:
        for name in upgrade(chosen, lambda name: database_urls([name])[name]):
            print(f"{name} is up to date")
    except UpgradeError as error:
        sys.exit(str(error))


@app.command(rich_help_panel=PANEL)
def envoy_config(
    output: Annotated[Path | None, typer.Option(help="The default is standard output.")] = None,
) -> None:
    """Write Envoy's config, from SENDY_* variables."""
    from sendy_common.runtime.settings import load
    from sendy_deploy import envoy

    settings = load(envoy.Settings)
    if output is None:
        print(envoy.render(settings))
        if settings.tls_cert:
            print("Without --output, Envoy will need a restart to see a renewed certificate.", file=sys.stderr)
        return
    try:
        envoy.write(settings, output)
    except OSError as error:
        sys.exit(f"Could not write {output}: {error.strerror}")
