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
    columns += ["closed_at", "erased_at", "pause_reason"]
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
    retention_days: Annotated[
        int | None, typer.Option(min=0, help="Erase, for good, the jobs that ended longer ago. 0 keeps all.")
    ] = None,
) -> None:
    """Rename, pause, resume, limit or route an account, or set its retention."""
    fields: dict[str, object] = {"name": name, "paused": paused, "rate_limit": rate_limit, "pause_reason": reason}
    fields |= {"providers": _names(providers), "bulk_providers": _names(bulk_providers)}
    fields["retention_days"] = retention_days
    changes = {field: value for field, value in fields.items() if value is not None}
    with as_operator() as api:
        output.show(api.call("PATCH", f"/accounts/{account}", json=changes), as_json)


@app.command()
def close(
    account: AccountId,
    erase: Annotated[bool, typer.Option("--erase", help="Erase its personal data too, even if it is closed.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Close an account: stop its keys and webhooks, free its domains and cancel its queued jobs."""
    with as_operator() as api:
        is_open = any(each["id"] == str(account) for each in api.every("/accounts", search=account))
        for share in api.every(f"/accounts/{account}/domain-shares") if is_open else ():
            if share["owner_account_id"] == str(account):
                name = api.get(f"/accounts/{share['account_id']}")["name"]
                output.note(f"{name} ({share['account_id']}) will no longer be able to send from {share['name']}.")
        confirm(f"Close {'and erase ' if erase else ''}account {account} for good?", yes)
        result = api.call("DELETE", f"/accounts/{account}", params={"erase": "true"} if erase else None)
    output.report(result, as_json, f"Closed {account}." + (" Erasing goes on in the background." if erase else ""))
