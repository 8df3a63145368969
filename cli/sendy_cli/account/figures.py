"""`sendy usage` and `sendy stats`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import PAGE_SIZE, as_account, as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import USERS, AsJson
from sendy_cli.output import Item

FIGURES = (
    "accepted",
    "failed",
    "delivered",
    "soft_bounced",
    "bounced",
    "complained",
    "unsubscribed",
    "opened",
    "clicked",
    "refused",
)

Start = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The first day.")]
End = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
OfAll = Annotated[bool, typer.Option("--all-accounts", help="Every account's, as the operator.")]
OfOne = Annotated[UUID | None, typer.Option("--account", help="This account's, as the operator.")]

app = typer.Typer()


class By(StrEnum):
    STREAM = "stream"
    TEMPLATE = "template"


@app.command(rich_help_panel=USERS)
def usage(
    start: Start = None,
    end: End = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    all_accounts: OfAll = False,
    account: OfOne = None,
) -> None:
    """Count the jobs that were billed, by UTC day."""
    _check_options(as_json, as_csv, all_accounts, account)
    if all_accounts or account:
        rows = _operators_rows("/usage", start=start, end=end, account_id=account)
        _show(rows, as_json, as_csv, ["date", "account_id", "account_name", "accepted"])
    else:
        with as_account() as api:
            rows = api.get("/usage", start=start, end=end)["data"]
        _show(rows, as_json, as_csv, ["date", "accepted"])


@app.command(rich_help_panel=USERS)
def stats(
    start: Start = None,
    end: End = None,
    stream: Annotated[str | None, typer.Option(help="Only this stream.")] = None,
    template: Annotated[str | None, typer.Option(help="Only this template's mail.")] = None,
    by: Annotated[By, typer.Option(help="What a day's rows are split by.")] = By.STREAM,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    all_accounts: OfAll = False,
    account: OfOne = None,
) -> None:
    """Count what became of jobs, by UTC day and stream or template."""
    _check_options(as_json, as_csv, all_accounts, account)
    filters = {"start": start, "end": end, "stream": stream, "template": template, "by": by}
    if all_accounts or account:
        rows = _operators_rows("/stats", **filters, account_id=account)
        _show(rows, as_json, as_csv, ["date", "account_id", "account_name", by, *FIGURES])
    else:
        with as_account() as api:
            rows = list(api.every("/stats", PAGE_SIZE, 0, **filters))
        _show(rows, as_json, as_csv, ["date", by, *FIGURES])


def _check_options(as_json: bool, as_csv: bool, all_accounts: bool, account: UUID | None) -> None:
    if as_json and as_csv:
        fail(Exit.BAD_INPUT, "Give --json or --csv, not both.")
    if all_accounts and account:
        fail(Exit.BAD_INPUT, "Give --all-accounts or --account, not both.")


def _operators_rows(path: str, **filters: object) -> list[Item]:
    """With each account's name, which is empty once the account is closed."""
    with as_operator() as api:
        rows = list(api.every(path, PAGE_SIZE, 0, **filters))
        names = {account["id"]: account["name"] for account in api.every("/accounts")}
    return [row | {"account_name": names.get(row["account_id"], "")} for row in rows]


def _show(rows: list[Item], as_json: bool, as_csv: bool, columns: Sequence[str]) -> None:
    if as_csv:
        output.print_csv(rows, columns)
    else:
        output.show_list(rows, as_json, columns)
