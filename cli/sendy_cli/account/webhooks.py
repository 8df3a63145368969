"""`sendy webhooks`."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import RETRIES, Api, as_account
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, Yes, confirm, group, time_option
from sendy_cli.output import Item

app = group("Have events posted to your own endpoints.")
WebhookId = Annotated[UUID, typer.Argument(metavar="WEBHOOK_ID")]


class Status(StrEnum):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@app.command("list")
def list_webhooks(limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List endpoints."""
    columns = ["id", "url", "events", "enabled", "failing_since", "disabled_reason"]
    with as_account() as api:
        output.show_list(api.newest("/webhooks", limit), as_json, columns)


@app.command()
def add(
    url: str,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE,...", help="Such as job.bounced or credits.low. The default is all job events."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add an endpoint. Its secret is shown this once."""
    events = ",".join(event or []).replace(",", " ").split()
    with as_account() as api:
        _show(api.post("/webhooks", url=url, events=events), as_json)


@app.command()
def show(webhook: WebhookId, as_json: AsJson = False) -> None:
    """Show an endpoint."""
    with as_account() as api:
        _show(api.get(f"/webhooks/{webhook}"), as_json)


@app.command()
def update(
    webhook: WebhookId,
    url: Annotated[str | None, typer.Option(help="Its new address.")] = None,
    event: Annotated[list[str] | None, typer.Option(metavar="TYPE,...", help="Replaces its event types.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change an endpoint. It keeps its secret."""
    events = None if event is None else ",".join(event).replace(",", " ").split()
    changes = {name: value for name, value in (("url", url), ("events", events)) if value is not None}
    with as_account() as api:
        _show(api.call("PATCH", f"/webhooks/{webhook}", json=changes), as_json)


@app.command()
def test(webhook: WebhookId, as_json: AsJson = False) -> None:
    """Post a test event to an endpoint."""
    with as_account() as api:
        output.report(api.post(f"/webhooks/{webhook}/test"), as_json, "It is queued. `deliveries` shows the answer.")


@app.command()
def enable(webhook: WebhookId, as_json: AsJson = False) -> None:
    """Turn an endpoint on."""
    with as_account() as api:
        _show(api.call("PATCH", f"/webhooks/{webhook}", json={"enabled": True}), as_json)


@app.command()
def disable(webhook: WebhookId, as_json: AsJson = False) -> None:
    """Turn an endpoint off. Events that happen meanwhile are never posted."""
    with as_account() as api:
        _show(api.call("PATCH", f"/webhooks/{webhook}", json={"enabled": False}), as_json)


@app.command()
def rotate_secret(webhook: WebhookId, as_json: AsJson = False) -> None:
    """Make a new secret, shown this once. The one that it replaces goes on signing for 24 hours."""
    with as_account() as api:
        _show(api.post(f"/webhooks/{webhook}/rotate-secret"), as_json)


@app.command()
def delete(webhook: WebhookId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete an endpoint with its deliveries."""
    confirm(f"Delete webhook {webhook} with its deliveries?", yes)
    with as_account() as api:
        output.report(api.call("DELETE", f"/webhooks/{webhook}"), as_json, f"Deleted {webhook}.")


@app.command()
def deliveries(
    webhook: WebhookId,
    status: Annotated[Status | None, typer.Option(case_sensitive=False, help="Only those with this status.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List an endpoint's deliveries, newest first."""
    with as_account() as api:
        found = api.newest(f"/webhooks/{webhook}/deliveries", limit, status=status)
    columns = ["id", "created_at", "event_type", "job_id", "status", "attempts", "next_attempt_at", "last_error"]
    # A table's `error` column is for a job's error, which has a code.
    output.show_list(found if as_json else [each | {"last_error": each["error"]} for each in found], as_json, columns)


@app.command()
def replay(
    webhook: WebhookId, delivery: Annotated[UUID, typer.Argument(metavar="DELIVERY_ID")], as_json: AsJson = False
) -> None:
    """Post a delivery again now."""
    with as_account() as api:
        result = api.post(f"/webhooks/{webhook}/deliveries/{delivery}/replay")
    output.report(result, as_json, "It is being posted again.")


@app.command()
def replay_failed(
    webhook: WebhookId,
    since: Annotated[str, time_option("Those whose last post failed at this time or later.")],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Post again now what has failed, or waits long for a retry."""
    with as_account() as api:
        planned, done = sum(_replay_steps(api, webhook, since, dry_run=True)), 0
        if planned:
            confirm(f"Deliveries to post again: {planned}. Go on?", yes)
            with output.progress("Replay", planned) as advance:
                for count in _replay_steps(api, webhook, since, dry_run=False):
                    done += count
                    advance(count)
    output.report({"count": done}, as_json, f"Deliveries being posted again: {done}.")


def _replay_steps(api: Api, webhook: UUID, since: str, *, dry_run: bool) -> Iterator[int]:
    return (step["count"] for step in api.steps(f"/webhooks/{webhook}/replay", RETRIES, since=since, dry_run=dry_run))


def _show(webhook: Item, as_json: bool) -> None:
    for warning in webhook.get("warnings", []):
        output.note(f"Warning: {warning}")
    output.show(webhook, as_json, without=["warnings"])
