"""`sendy keys`."""

from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import as_account
from sendy_cli.options import DEFAULT_LIMIT, AsJson, ForAccount, Limit, group

app = group("Make and revoke API keys.")


@app.command("list")
def list_keys(account: ForAccount = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the keys that have not been revoked."""
    with as_account(account) as api:
        output.show_list(api.newest("/api-keys", limit), as_json, ["id", "name", "scope", "created_at"])


@app.command()
def create(
    name: str,
    scope: Annotated[str, typer.Option(help="full, or send: send, cancel and look up by id.")],
    account: ForAccount = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. Its secret is shown this once."""
    with as_account(account) as api:
        output.show(api.post("/api-keys", name=name, scope=scope), as_json)


@app.command()
def revoke(key_id: UUID, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Revoke a key."""
    with as_account(account) as api:
        output.report(api.call("DELETE", f"/api-keys/{key_id}"), as_json, "The key stops working within 5 seconds.")
