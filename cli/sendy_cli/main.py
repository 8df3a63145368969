"""Gathers the commands."""

import typer

from sendy_cli import audit, running

app = typer.Typer(
    help="Self-hosted transactional email.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # a fancy traceback would show secrets
)
app.add_typer(running.app)
app.add_typer(audit.app)
