"""`sendy shares`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import as_account, as_operator, segment
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, AccountId, AsJson, ForAccount, Limit, Yes, confirm, group

app = group("Let accounts send from a domain that another owns.")


@app.command("list")
def list_shares(
    domain: Annotated[str | None, typer.Option(help="This domain's, as the operator.")] = None,
    account: ForAccount = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List the shares that an account was given or has given, or those of one domain."""
    if domain and account:
        fail(Exit.BAD_INPUT, "Give --domain or --account, not both.")
    with as_operator() if domain else as_account(account) as api:
        found = api.newest(_path(domain) if domain else "/domain-shares", limit)
    output.show_list(found, as_json, ["name", "account_id", "owner_account_id", "status", "subdomains", "created_at"])


@app.command()
def add(domain: str, account: AccountId, as_json: AsJson = False) -> None:
    """Let an account send from a domain, on its own credits."""
    with as_operator() as api:
        output.show(api.post(_path(domain), account_id=str(account)), as_json)


@app.command()
def remove(domain: str, account: AccountId, yes: Yes = False, as_json: AsJson = False) -> None:
    """End a share. The account's queued jobs from the domain will fail."""
    confirm(f"Stop account {account} from sending from {domain!r}?", yes)
    with as_operator() as api:
        output.report(api.call("DELETE", f"{_path(domain)}/{account}"), as_json, "The share has ended.")


def _path(domain: str) -> str:
    return f"/domains/{segment(domain)}/shares"
