"""`sendy members`."""

from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import as_account
from sendy_cli.options import DEFAULT_LIMIT, AsJson, ForAccount, Limit, group

app = group("Choose who may sign in to the console.")

Role = Annotated[str, typer.Option(help="admin, support or viewer: as keys of scope full, support and read.")]


@app.command("list")
def list_members(account: ForAccount = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the members."""
    with as_account(account) as api:
        columns = ["id", "email", "role", "created_at", "last_signed_in_at"]
        output.show_list(api.newest("/members", limit), as_json, columns)


@app.command()
def add(email: str, role: Role, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Let a person sign in."""
    with as_account(account) as api:
        output.show(api.post("/members", email=email, role=role), as_json)


@app.command()
def update(member_id: UUID, role: Role, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Give a member another role."""
    with as_account(account) as api:
        output.show(api.call("PATCH", f"/members/{member_id}", json={"role": role}), as_json)


@app.command()
def remove(member_id: UUID, account: ForAccount = None, as_json: AsJson = False) -> None:
    """Remove a member, and end their sign-ins."""
    with as_account(account) as api:
        output.report(api.call("DELETE", f"/members/{member_id}"), as_json, "Removed. Keys that they made still work.")
