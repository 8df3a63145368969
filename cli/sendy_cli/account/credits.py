"""`sendy credits`, `grant` and `grants`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import RETRIES, as_account
from sendy_cli.options import DEFAULT_LIMIT, OPERATORS, USERS, AccountId, AsJson, ForAccount, Limit

app = typer.Typer()


@app.command("credits", rich_help_panel=USERS)
def show_credits(
    account: ForAccount = None,
    as_json: AsJson = False,
    low_at: Annotated[
        int | None, typer.Option(min=0, help="Send credits.low whenever fewer than this are left. 0 turns it off.")
    ] = None,
) -> None:
    """Show the balance, and set the level that warns of low credits."""
    with as_account(account) as api:
        balance = api.get("/credits") if low_at is None else api.call("PATCH", "/credits", json={"low_at": low_at})
    output.show({name: balance[name] for name in ("available", "reserved", "low_at") if name in balance}, as_json)


# Without the setting, a negative amount would be taken for an option.
@app.command(rich_help_panel=OPERATORS, context_settings={"ignore_unknown_options": True})
def grant(
    account: AccountId,
    amount: Annotated[int, typer.Argument(help="Negative takes credits back.")],
    reference: Annotated[str, typer.Option(help="Such as an invoice number. Each counts once.")],
    as_json: AsJson = False,
) -> None:
    """Give an account credits."""
    with as_account(account) as api:
        made = api.call("POST", "/credits", json={"amount": amount, "reference": reference}, retries=RETRIES)
    output.show(made, as_json)


@app.command(rich_help_panel=OPERATORS)
def grants(account: AccountId, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the credits that an account was given."""
    with as_account(account) as api:
        output.show_list(api.newest("/credits", limit), as_json, ["id", "created_at", "amount", "reference"])
