"""`sendy audit-log`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import as_account, as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, USERS, AsJson, ForAccount, Limit, time_option

app = typer.Typer()

COLUMNS = ["time", "actor", "actor_name", "action", "target", "detail", "ip", "outcome", "count"]


@app.command("audit-log", rich_help_panel=USERS)
def audit_log(
    actor: Annotated[str | None, typer.Option(help="An email address, or a key's id or name.")] = None,
    action: Annotated[str | None, typer.Option(help="A gRPC method, such as DeleteTemplate.")] = None,
    target: Annotated[str | None, typer.Option(help="The id or name of what was acted on.")] = None,
    after: Annotated[str | None, time_option("At this time or later.")] = None,
    before: Annotated[str | None, time_option("Before this time.")] = None,
    account: ForAccount = None,
    all_accounts: Annotated[bool, typer.Option("--all-accounts", help="The whole log, as the operator.")] = False,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """List who changed what, read content or signed in."""
    if as_json and as_csv:
        fail(Exit.BAD_INPUT, "Give --json or --csv, not both.")
    filters = {"actor": actor, "action": action, "target": target, "after": after, "before": before}
    with as_operator() if account or all_accounts else as_account() as api:
        entries = api.newest("/audit-log", limit, account_id=account, **filters)
    if as_csv:
        rows = [entry | {"account_ids": " ".join(entry["account_ids"])} for entry in entries]
        output.print_csv(rows, [*COLUMNS[:2], "actor_type", *COLUMNS[2:], "account_ids"])
    else:
        output.show_list(entries, as_json, [*COLUMNS, "account_ids"] if all_accounts else COLUMNS)
