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
    """Connect and log in to each of SENDY_PROVIDERS from here, and send nothing. Exits 1 if any fails."""
    import asyncio

    from sendy_common.runtime.settings import load
    from sendy_dispatcher.providers.check import check_all
    from sendy_dispatcher.providers.settings import ProviderSettings

    settings = load(ProviderSettings)
    with output.waiting("Connecting"):
        results = asyncio.run(check_all(settings))
    output.show_list([result._asdict() for result in results], as_json, ["name", "kind", "ok", "detail"])
    if not all(result.ok for result in results):
        raise typer.Exit(Exit.FELL_SHORT.value)
