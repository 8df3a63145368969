"""`sendy accounts`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import as_operator
from sendy_cli.options import DEFAULT_LIMIT, AccountId, AsJson, Limit, Yes, confirm, group

app = group("Open, pause, limit and close accounts.")


def _names_option(help_text: str) -> object:
    return typer.Option(metavar="NAME,...", help=help_text)


def _names(given: list[str] | None) -> list[str] | None:
    return [name.strip() for name in ",".join(given).split(",") if name.strip()] if given else None


@app.command("list")
def list_accounts(
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    search: Annotated[str | None, typer.Option(help="Part of a name, a domain, or an account's or key's id.")] = None,
    paused: Annotated[bool | None, typer.Option("--paused/--not-paused", help="Only those.")] = None,
    include_closed: Annotated[bool, typer.Option("--include-closed", help="Closed ones too.")] = False,
) -> None:
    """List open accounts."""
    columns = ["id", "name", "paused", "rate_limit", "providers", "bulk_providers", "created_at"]
    columns += ["closed_at", "pause_reason"]
    filters = {"search": search, "paused": None if paused is None else str(paused).lower()}
    filters["include_closed"] = "true" if include_closed else None
    with as_operator() as api:
        output.show_list(api.newest("/accounts", limit, **filters), as_json, columns)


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
    providers: Annotated[list[str] | None, _names_option("Its providers, best first. '' is the default ones.")] = None,
    bulk_providers: Annotated[list[str] | None, _names_option("The same for bulk mail. '' is its --providers.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, with --pause.")] = None,
) -> None:
    """Rename, pause, resume, limit or route an account."""
    fields: dict[str, object] = {"name": name, "paused": paused, "rate_limit": rate_limit, "pause_reason": reason}
    fields |= {"providers": _names(providers), "bulk_providers": _names(bulk_providers)}
    changes = {field: value for field, value in fields.items() if value is not None}
    with as_operator() as api:
        output.show(api.call("PATCH", f"/accounts/{account}", json=changes), as_json)


@app.command()
def close(account: AccountId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Close an account: stop its keys, free its domains and cancel its queued jobs."""
    confirm(f"Close account {account} for good?", yes)
    with as_operator() as api:
        output.report(api.call("DELETE", f"/accounts/{account}"), as_json, f"Closed {account}.")
