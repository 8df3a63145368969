"""The operator's commands on jobs in bulk: `sendy queue`, `purge` and `erase`."""

import typer

from sendy_cli import output
from sendy_cli.api import as_account, as_operator
from sendy_cli.options import OPERATORS, AccountId, AsJson, Yes, confirm

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def queue(as_json: AsJson = False) -> None:
    """Show how much work is waiting."""
    with as_operator() as api:
        output.show(api.get("/queue"), as_json)


@app.command(rich_help_panel=OPERATORS)
def purge(account: AccountId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Cancel all of an account's queued jobs."""
    confirm(f"Cancel every queued job of account {account}?", yes)
    with as_account(account) as api, output.waiting("Canceling"):
        result = api.post("/purge")
    output.report(result, as_json, f"Jobs canceled: {result['canceled']}")


@app.command(rich_help_panel=OPERATORS)
def erase(address: str, yes: Yes = False, as_json: AsJson = False) -> None:
    """Erase an address from every account's jobs."""
    confirm(f"Erase {address!r} from every account's jobs for good?", yes)
    with as_operator() as api, output.waiting("Erasing"):
        result = api.post("/erasures", address=address)
    output.report(result, as_json, f"Jobs erased: {result['jobs']}")
