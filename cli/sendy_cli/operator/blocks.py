"""`sendy blocks`."""

from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, group

app = group("Block addresses. Accounts can neither see nor remove a block.")


@app.command("list")
def list_blocks(
    address: Annotated[str | None, typer.Option(help="Only the blocks on this address.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List blocks."""
    with as_operator() as api:
        blocks = api.newest("/blocks", limit, address=address)
    output.show_list(blocks, as_json, ["id", "address", "all_accounts", "account_id", "created_at"])


@app.command()
def add(
    address: str,
    account: Annotated[UUID | None, typer.Option(help="Block it for this account.")] = None,
    all_accounts: Annotated[bool, typer.Option("--all-accounts", help="Block it for every account.")] = False,
    as_json: AsJson = False,
) -> None:
    """Block an address."""
    if all_accounts == (account is not None):
        fail(Exit.BAD_INPUT, "Give either --account or --all-accounts.")
    with as_operator() as api:
        block = api.post("/blocks", address=address, account_id=str(account or ""), all_accounts=all_accounts)
    output.show(block, as_json)


@app.command()
def remove(block_id: UUID, as_json: AsJson = False) -> None:
    """Lift a block."""
    with as_operator() as api:
        output.report(api.call("DELETE", f"/blocks/{block_id}"), as_json, "The block is lifted.")
