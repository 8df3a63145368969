"""`sendy domains` and `sendy transfer`."""

import json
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
Selector = Annotated[str | None, typer.Option(help="With --dkim-key: what comes before ._domainkey in its record.")]
KeyFile = Annotated[
    typer.FileBinaryRead | None, typer.Option(help="Your own RSA private key, as a PEM file. - is standard input.")
]

MAX_KEY_FILE_BYTES = 100_000


@app.command("list")
def list_domains(account: ForAccount = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List domains."""
    with as_account(account) as api:
        found = api.newest("/domains", limit)
    output.show_list(found, as_json, ["id", "name", "status", "trusted", "checked_at", "subdomains"])


@app.command()
def add(
    name: str,
    account: ForAccount = None,
    as_json: AsJson = False,
    subdomains: Annotated[bool, typer.Option("--subdomains", help="Let it cover its subdomains.")] = False,
    dkim_selector: Selector = None,
    dkim_key: KeyFile = None,
) -> None:
    """Add a domain and show the DNS records to publish. One that the operator adds is trusted."""
    key = _read_key(dkim_selector, dkim_key)
    with as_account(account) as api:
        added = api.post(
            "/domains", name=name, subdomains=subdomains, dkim_selector=dkim_selector, dkim_private_key=key
        )
    _show(added, as_json)


@app.command()
def update(
    domain: Domain,
    subdomains: Annotated[bool, typer.Option("--subdomains/--no-subdomains", help="Whether it covers them.")],
    account: ForAccount = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a domain covers its subdomains."""
    with as_account(account) as api:
        _show(api.call("PATCH", _path(api, domain), json={"subdomains": subdomains}), as_json)


@app.command()
def rotate_key(
    domain: Domain,
    dkim_selector: Selector = None,
    dkim_key: KeyFile = None,
    account: ForAccount = None,
    as_json: AsJson = False,
) -> None:
    """Make the next DKIM key, or bring one. It takes over once a check finds its record."""
    key = _read_key(dkim_selector, dkim_key)
    with as_account(account) as api:
        _show(api.post(f"{_path(api, domain)}/dkim-keys", selector=dkim_selector, private_key=key), as_json)


@app.command()
def discard_key(domain: Domain, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Discard the next DKIM key before it takes over."""
    with as_account(account) as api:
        result = api.call("DELETE", f"{_path(api, domain)}/dkim-keys/next")
    output.report(result, as_json, "The next key is discarded, and the current one goes on signing.")


@app.command()
def show(domain: Domain, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Show a domain and its DNS records, as of the last check."""
    with as_account(account) as api:
        _show(api.get(_path(api, domain)), as_json)


@app.command()
def verify(domain: Domain, as_json: AsJson = False, account: ForAccount = None) -> None:
    """Check the DNS records now. Shows what is wrong with each, and exits with 1 if the domain is not verified."""
    _check(domain, "verify", as_json, account)


@app.command()
def claim(domain: Domain, as_json: AsJson = False) -> None:
    """Verify a domain, and take it from the account that owns it."""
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


def _read_key(selector: str | None, file: typer.FileBinaryRead | None) -> str | None:
    if selector is None and file is None:
        return None
    if not (selector and file):
        fail(Exit.BAD_INPUT, "Give both --dkim-selector and --dkim-key, or neither to have a key made.")
    content = file.read(MAX_KEY_FILE_BYTES)
    if not content.strip():
        fail(Exit.BAD_INPUT, "The file in --dkim-key is empty.")
    return content.decode(json.detect_encoding(content), errors="replace")  # PowerShell writes UTF-16


def _check(domain: str, action: str, as_json: bool, account: UUID | None = None) -> None:
    with as_account(account) as api:
        checked = api.post(f"{_path(api, domain)}/{action}")
    _show(checked, as_json)
    if checked["status"] != "verified":
        fail(Exit.FELL_SHORT, f"{checked['name']} is {checked['status']}. Publish the required records and try again.")


def _path(api: Api, domain: str) -> str:
    with suppress(ValueError):
        return f"/domains/{UUID(domain)}"

    from sendy_common.errors import SendyError
    from sendy_common.fields.addresses import parse_domain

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
