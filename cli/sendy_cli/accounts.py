"""`sendy accounts`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import as_operator
from sendy_cli.options import DEFAULT_LIMIT, AccountId, AsJson, Limit, Yes, confirm, group

app = group("Open, pause, limit and close accounts.")


@app.command("list")
def list_accounts(limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List open accounts."""
    with as_operator() as api:
        output.show_list(api.newest("/accounts", limit), as_json, ["id", "name", "paused", "rate_limit", "created_at"])


@app.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Open an account, with no keys, credits or domains."""
    with as_operator() as api:
        output.show(api.post("/accounts", name=name), as_json)


@app.command()
def show(account: AccountId, as_json: AsJson = False) -> None:
    """Show an account."""
    with as_operator() as api:
        output.show(api.get(f"/accounts/{account}"), as_json)


@app.command()
def update(
    account: AccountId,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    paused: Annotated[bool | None, typer.Option("--pause/--resume", help="A paused account's jobs wait.")] = None,
    rate_limit: Annotated[int | None, typer.Option(min=0, help="Jobs a second. 0 is no limit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rename, pause, resume or limit an account."""
    fields = {"name": name, "paused": paused, "rate_limit": rate_limit}
    changes = {field: value for field, value in fields.items() if value is not None}
    with as_operator() as api:
        output.show(api.call("PATCH", f"/accounts/{account}", json=changes), as_json)


@app.command()
def close(account: AccountId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Close an account: stop its keys, free its domains and cancel its queued jobs."""
    confirm(f"Close account {account} for good?", yes)
    with as_operator() as api:
        output.report(api.call("DELETE", f"/accounts/{account}"), as_json, f"Closed {account}.")
