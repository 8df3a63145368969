"""The operator's commands on jobs in bulk: `sendy queue`, `purge` and `erase`."""

from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.api import as_account, as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import OPERATORS, AccountId, AsJson, ForAccount, Yes, confirm

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def queue(as_json: AsJson = False, account: ForAccount = None) -> None:
    """Show how much work is waiting."""
    with as_operator() as api:
        output.show(api.get("/queue", account_id=account), as_json)


@app.command(rich_help_panel=OPERATORS)
def purge(account: AccountId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Cancel all of an account's queued jobs."""
    confirm(f"Cancel every queued job of account {account}?", yes)
    with as_account(account) as api, output.waiting("Canceling"):
        result = api.post("/purge")
    output.report(result, as_json, f"Jobs canceled: {result['canceled']}")


@app.command(rich_help_panel=OPERATORS)
def erase(
    address: str,
    yes: Yes = False,
    as_json: AsJson = False,
    account: ForAccount = None,
    own: Annotated[bool, typer.Option("--own", help="Only in the account of SENDY_API_KEY, with that key.")] = False,
    all_accounts: Annotated[bool, typer.Option("--all-accounts", help="In every account.")] = False,
) -> None:
    """Erase an address from one account's jobs, or from every account's."""
    if own + bool(account) + all_accounts != 1:
        fail(Exit.BAD_INPUT, "Say where to erase, with one of --account ID, --own and --all-accounts.")
    whose = "this account's" if own else f"account {account}'s" if account else "every account's"
    confirm(f"Erase {address!r} from {whose} jobs for good?", yes)
    request = {"address": address, "account_id": account and str(account), "all_accounts": all_accounts}
    with as_account() if own else as_operator() as api, output.waiting("Erasing"):
        steps = list(api.steps("/erasures", 0, **request))
    counts = (name for name in ("jobs", "other_emails") if any(name in step for step in steps))
    result = steps[-1] | {name: sum(step.get(name, 0) for step in steps) for name in counts}
    others = f". Emails to others that named it: {result['other_emails']}" if "other_emails" in result else ""
    output.report(result, as_json, f"Jobs erased: {result['jobs']}{others}")
