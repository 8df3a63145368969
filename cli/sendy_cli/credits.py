"""`sendy credits`, `usage` and `grant`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import RETRIES, as_account
from sendy_cli.options import DEFAULT_LIMIT, OPERATORS, USERS, AccountId, AsJson, ForAccount, Limit

app = typer.Typer()


@app.command("credits", rich_help_panel=USERS)
def show_credits(account: ForAccount = None, as_json: AsJson = False) -> None:
    """Show the balance."""
    with as_account(account) as api:
        balance = api.get("/credits")
    output.show({name: balance[name] for name in ("available", "reserved")}, as_json)


@app.command(rich_help_panel=USERS)
def usage(
    start: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The first day.")] = None,
    end: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count accepted jobs by UTC day."""
    with as_account() as api:
        output.show_list(api.get("/usage", start=start, end=end)["data"], as_json, ["date", "accepted"])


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
