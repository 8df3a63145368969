"""Gathers the commands. Every service starts through here, so their modules import nothing heavy at the top."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from sendy_cli import audit, machine, output, running
from sendy_cli.account import (
    audit_log,
    batch,
    credits,
    domains,
    figures,
    jobs,
    keys,
    members,
    sending,
    streams,
    suppressions,
    templates,
    webhooks,
)
from sendy_cli.operator import (
    accounts,
    backlog,
    blocks,
    events,
    people,
    providers,
    recovery,
    resealing,
    set_aside,
    shares,
)
from sendy_cli.options import OPERATORS, USERS


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sendy {version('sendy')}")
        raise typer.Exit


def _start(
    context: typer.Context,
    data: Annotated[Path | None, typer.Option(help="Take the settings from this folder of `sendy init`.")] = None,
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    output.escape_unprintable()
    machine.use_data_folder(data, context.invoked_subcommand)


app = typer.Typer(
    help="Self-hosted transactional email.",
    epilog="Accounts set SENDY_API_URL and SENDY_API_KEY. Operators set SENDY_ADMIN_URL and SENDY_ADMIN_KEY.",
    callback=_start,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # a fancy traceback would show secrets
)
for commands in (
    machine.app,
    running.app,
    sending.app,
    batch.app,
    streams.content_app,
    credits.app,
    figures.app,
    audit_log.app,
    domains.operator_app,
    backlog.app,
    events.app,
    audit.app,
    recovery.app,
    resealing.app,
):
    app.add_typer(commands)
app.add_typer(jobs.app, name="jobs", rich_help_panel=USERS)
app.add_typer(templates.app, name="templates", rich_help_panel=USERS)
app.add_typer(streams.app, name="streams", rich_help_panel=USERS)
app.add_typer(domains.app, name="domains", rich_help_panel=USERS)
app.add_typer(suppressions.app, name="suppressions", rich_help_panel=USERS)
app.add_typer(keys.app, name="keys", rich_help_panel=USERS)
app.add_typer(members.app, name="members", rich_help_panel=USERS)
app.add_typer(webhooks.app, name="webhooks", rich_help_panel=USERS)
app.add_typer(accounts.app, name="accounts", rich_help_panel=OPERATORS)
app.add_typer(people.operators_app, name="operators", rich_help_panel=OPERATORS)
app.add_typer(people.keys_app, name="admin-keys", rich_help_panel=OPERATORS)
app.add_typer(shares.app, name="shares", rich_help_panel=OPERATORS)
app.add_typer(providers.app, name="providers", rich_help_panel=OPERATORS)
app.add_typer(blocks.app, name="blocks", rich_help_panel=OPERATORS)
app.add_typer(set_aside.app, name="set-aside", rich_help_panel=OPERATORS)
