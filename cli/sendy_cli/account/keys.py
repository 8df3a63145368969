"""`sendy keys`."""

from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import as_account
from sendy_cli.options import DEFAULT_LIMIT, AsJson, ForAccount, Limit, Yes, confirm, group, time_option

app = group("Make and revoke API keys.")


@app.command("list")
def list_keys(account: ForAccount = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the keys that have not been revoked."""
    columns = ["id", "name", "scope", "created_at", "hint", "domains", "expires_at", "last_used_at", "created_by"]
    with as_account(account) as api:
        output.show_list(api.newest("/api-keys", limit), as_json, columns)


@app.command("list-revoked")
def list_revoked(account: ForAccount = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the revoked keys. One can still be reported with `revoke --leaked`."""
    columns = ["id", "name", "scope", "revoked_at", "leaked_at", "created_by"]
    with as_account(account) as api:
        output.show_list(api.newest("/revoked-api-keys", limit), as_json, columns)


@app.command()
def show(key_id: UUID, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Show a key, without its secret."""
    with as_account(account) as api:
        output.show(api.get(f"/api-keys/{key_id}"), as_json)


@app.command()
def create(
    name: str,
    scope: Annotated[str, typer.Option(help="full, send, read or support. See docs/keys.md.")],
    account: ForAccount = None,
    as_json: AsJson = False,
    expires_at: Annotated[str | None, time_option("When it stops working.")] = None,
    domain: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="The only domains that it may send from.")
    ] = None,
) -> None:
    """Make a key. Its secret is shown this once."""
    # An empty name is passed on and refused, or an unset variable would make a key with no limit.
    domains = ",".join(domain).split(",") if domain else []
    with as_account(account) as api:
        output.show(api.post("/api-keys", name=name, scope=scope, expires_at=expires_at, domains=domains), as_json)


@app.command()
def revoke(
    key_id: UUID,
    account: ForAccount = None,
    as_json: AsJson = False,
    leaked: Annotated[
        bool, typer.Option("--leaked", help="Also revoke the keys that came from it, and cancel all their queued jobs.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Revoke a key."""
    if leaked:
        confirm(f"Revoke key {key_id} and all that came from it, and cancel their queued jobs?", yes)
    with as_account(account) as api:
        result = api.call("DELETE", f"/api-keys/{key_id}", params={"leaked": "true"} if leaked else None)
    if leaked:
        sentence = f"Keys revoked: {len(result['revoked'])}. Jobs canceled: {result['canceled']}."
        output.report(result, as_json, f"{sentence} The keys stop working within 5 seconds.")
        if result["changes"] and not as_json:
            print("They did these things, and none is undone:")
            output.show_list(result["changes"], False, ["time", "actor", "action", "target", "detail", "ip"])
    else:
        output.report(result, as_json, "The key stops working within 5 seconds.")
