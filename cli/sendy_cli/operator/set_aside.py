"""`sendy set-aside`."""

from enum import StrEnum
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import Api, as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, Yes, confirm, group
from sendy_cli.output import Item

app = group("Events that a service could not process, and has kept.")


class Service(StrEnum):
    INTAKE = "intake"
    BILLING = "billing"
    WEBHOOKS = "webhooks"


OnlyService = Annotated[Service | None, typer.Option("--service", help="Ask only this service.")]


@app.command("list")
def list_events(service: OnlyService = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List them, newest first. The limit is for each service."""
    with as_operator() as api:
        events = [event for path in _paths(service) for event in api.newest(path, limit)]
    events.sort(key=lambda event: event["id"], reverse=True)
    output.show_list(events, as_json, ["id", "created_at", "service", "event_type", "job_id", "reason"])


@app.command()
def show(id: UUID, service: OnlyService = None, as_json: AsJson = False) -> None:
    """Show one, with its bytes in base64."""
    with as_operator() as api:
        output.show(_find(api, id, service), as_json)


@app.command()
def retry(
    ids: Annotated[list[UUID] | None, typer.Argument(metavar="[ID]...")] = None,
    every: Annotated[bool, typer.Option("--all", help="Run all that are kept.")] = False,
    service: OnlyService = None,
    as_json: AsJson = False,
) -> None:
    """Run events again, oldest first. Those that fail again stay, and the command exits with 1."""
    if every == bool(ids):
        fail(Exit.BAD_INPUT, "Give either ids from `sendy set-aside list`, or --all.")
    with as_operator() as api:
        if ids:
            events = [_find(api, each, service) for each in set(ids)]
        else:
            events = [event for path in _paths(service) for event in api.every(path)]
        events.sort(key=lambda event: event["id"])
        results = [
            {"id": event["id"], "service": event["service"], **api.post(f"{_path_of(event)}/retry")} for event in events
        ]
    output.show_list(results, as_json, ["id", "service", "succeeded", "reason"])
    if not all(result["succeeded"] for result in results):
        raise typer.Exit(Exit.FELL_SHORT)


@app.command()
def discard(id: UUID, service: OnlyService = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete one without running it."""
    confirm(f"Discard the event {id} for good?", yes)
    with as_operator() as api:
        output.report(api.call("DELETE", _path_of(_find(api, id, service))), as_json, "The event is discarded.")


def _paths(only: Service | None) -> list[str]:
    return [f"/set-aside/{service}" for service in Service if only in (None, service)]


def _path_of(event: Item) -> str:
    return f"/set-aside/{event['service']}/{event['id']}"


def _find(api: Api, kept_id: UUID, only: Service | None) -> Item:
    responses = (api.http.get(f"{path}/{kept_id}") for path in _paths(only))
    found = next((response for response in responses if response.status_code != 404), None)
    if found is None:
        fail(Exit.NOT_FOUND, f"No event with the id {kept_id} is set aside.")
    return dict(found.raise_for_status().json())
