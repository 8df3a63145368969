"""`sendy reseal`."""

import typer

from sendy_cli import output
from sendy_cli.api import RETRIES, Api, as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import OPERATORS, AsJson
from sendy_cli.output import Item

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def reseal(as_json: AsJson = False) -> None:
    """Encrypt the stored secrets again, under the services' current SENDY_SECRET_KEY. Safe to run again."""
    with as_operator() as api, output.waiting("Resealing"):
        # Intake checks the DKIM keys at its start. They go after the bodies, so a run that was cut short is noticed.
        results = [_reseal_all(api, secrets) for secrets in ("bodies", "dkim-keys", "webhook-secrets")]
    output.show_list(results, as_json, ["secrets", "resealed", "current", "unreadable_ids"])
    if any(result["unreadable_ids"] for result in results):
        fail(Exit.FELL_SHORT, "No key opens some secrets. List their key in SENDY_SECRET_KEY_OLD, or replace them.")


def _reseal_all(api: Api, secrets: str) -> Item:
    total: Item = {"secrets": secrets, "resealed": 0, "current": 0, "unreadable_ids": []}
    for page in api.steps(f"/reseal/{secrets}", RETRIES):
        for name in ("resealed", "current", "unreadable_ids"):
            total[name] += page[name]
    return total
