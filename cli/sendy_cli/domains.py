"""`sendy domains` and `sendy transfer`."""

from contextlib import suppress
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import Api, as_account, as_operator, segment
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, OPERATORS, AccountId, AsJson, ForAccount, Limit, Yes, confirm, group
from sendy_cli.output import Item

app = group("Add and verify sender domains.")
operator_app = typer.Typer()
Domain = Annotated[str, typer.Argument(help="A name or an id.")]


@app.command("list")
def list_domains(account: ForAccount = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List domains."""
    with as_account(account) as api:
        output.show_list(api.newest("/domains", limit), as_json, ["id", "name", "status", "trusted", "checked_at"])


@app.command()
def add(name: str, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Add a domain and show the DNS records to publish. One that the operator adds is trusted."""
    with as_account(account) as api:
        _show(api.post("/domains", name=name), as_json)


@app.command()
def show(domain: Domain, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Show a domain and its DNS records, as of the last check."""
    with as_account(account) as api:
        _show(api.get(_path(api, domain)), as_json)


@app.command()
def verify(domain: Domain, as_json: AsJson = False) -> None:
    """Check the DNS records now. Shows what is wrong with each, and exits with 1 if the domain is not verified."""
    _check(domain, "verify", as_json)


@app.command()
def claim(domain: Domain, as_json: AsJson = False) -> None:
    """Verify a domain, and take it from the account that holds it."""
    _check(domain, "claim", as_json)


@app.command()
def delete(domain: Domain, account: ForAccount = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a domain. Its queued jobs will fail."""
    confirm(f"Delete {domain!r} and its DKIM key?", yes)
    with as_account(account) as api:
        output.report(api.call("DELETE", _path(api, domain)), as_json, f"Deleted {domain}.")


@operator_app.command(rich_help_panel=OPERATORS)
def transfer(name: str, account: AccountId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Move a domain to another account."""
    confirm(f"Transfer {name!r}, and fail its present owner's queued jobs?", yes)
    with as_operator() as api:
        _show(api.post(f"/domains/{segment(name)}/transfer", account_id=str(account)), as_json)


def _check(domain: str, action: str, as_json: bool) -> None:
    with as_account() as api:
        checked = api.post(f"{_path(api, domain)}/{action}")
    _show(checked, as_json)
    if checked["status"] != "verified":
        fail(Exit.FELL_SHORT, f"{checked['name']} is {checked['status']}. Publish the required records and try again.")


def _path(api: Api, domain: str) -> str:
    with suppress(ValueError):
        return f"/domains/{UUID(domain)}"

    from sendy_common.addresses import parse_domain
    from sendy_common.errors import SendyError

    try:
        name = parse_domain("DOMAIN", domain)
    except SendyError as error:
        fail(Exit.BAD_INPUT, error.message)
    found = next((each for each in api.every("/domains") if each["name"] == name), None)
    if found is None:
        fail(Exit.NOT_FOUND, f"not_found: The account has no domain {name}.")
    return f"/domains/{found['id']}"


def _show(domain: Item, as_json: bool) -> None:
    output.show(domain, as_json, without=["records"])
    for record in [] if as_json else domain["records"]:
        print()
        output.show(record, False)
