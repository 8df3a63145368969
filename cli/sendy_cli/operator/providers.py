"""`sendy providers`."""

import typer

from sendy_cli import output
from sendy_cli.api import as_operator
from sendy_cli.exits import Exit
from sendy_cli.options import AsJson, group

app = group("See how the providers are, and try them.")


@app.command("list")
def list_providers(as_json: AsJson = False) -> None:
    """List the providers as the running dispatchers see them."""
    with as_operator() as api:
        providers = api.get("/providers")["data"]
    output.show_list(providers, as_json, ["name", "kind", "default", "state", "last_error_at", "last_error"])


@app.command()
def check(as_json: AsJson = False) -> None:
    """Connect and log in to each of SENDY_PROVIDERS from here, without sending, and look up the SPF record of
    SENDY_BOUNCE_DOMAIN. Exits 1 if any fails."""
    import asyncio

    from sendy_cli.operator import bounce_domain
    from sendy_common.runtime.settings import load
    from sendy_dispatcher.providers.check import check_all

    settings = load(bounce_domain.Settings)
    with output.waiting("Connecting"):
        results = asyncio.run(check_all(settings)) + asyncio.run(bounce_domain.check(settings))
    output.show_list([result._asdict() for result in results], as_json, ["name", "kind", "ok", "detail"])
    if not all(result.ok for result in results):
        raise typer.Exit(Exit.FELL_SHORT.value)
