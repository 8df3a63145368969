"""`sendy operators` and `sendy admin-keys`."""

from uuid import UUID

from sendy_cli import output
from sendy_cli.api import as_operator
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, group

operators_app = group("Choose who may sign in to the operator's console.")
keys_app = group("Make and revoke named admin keys.")


@operators_app.command("list")
def list_operators(limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the operators."""
    with as_operator() as api:
        output.show_list(api.newest("/operators", limit), as_json, ["id", "email", "created_at", "last_signed_in_at"])


@operators_app.command()
def add(email: str, as_json: AsJson = False) -> None:
    """Let a person sign in as an operator."""
    with as_operator() as api:
        output.show(api.post("/operators", email=email), as_json)


@operators_app.command()
def remove(operator_id: UUID, as_json: AsJson = False) -> None:
    """Remove an operator, and end their sign-ins."""
    with as_operator() as api:
        result = api.call("DELETE", f"/operators/{operator_id}")
    output.report(result, as_json, "Removed. Keys that they made still work.")


@keys_app.command("list")
def list_keys(limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the named admin keys."""
    with as_operator() as api:
        output.show_list(api.newest("/keys", limit), as_json, ["id", "name", "hint", "created_at"])


@keys_app.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Make a key to use as SENDY_ADMIN_KEY. Its secret is shown this once."""
    with as_operator() as api:
        output.show(api.post("/keys", name=name), as_json)


@keys_app.command()
def revoke(key_id: UUID, as_json: AsJson = False) -> None:
    """Revoke a named admin key."""
    with as_operator() as api:
        output.report(api.call("DELETE", f"/keys/{key_id}"), as_json, "The key stops working within 5 seconds.")
