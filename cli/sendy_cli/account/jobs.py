"""`sendy jobs`."""

from contextlib import AbstractContextManager
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.api import Api, as_account, as_operator
from sendy_cli.options import DEFAULT_LIMIT, AsJson, ForAccount, Limit, group, time_option

app = group("Find out what became of mail.")
AllAccounts = Annotated[bool, typer.Option("--all-accounts", help="Look in every account, as the operator.")]


@app.command("list")
def list_jobs(
    status: Annotated[str | None, typer.Option(help="queued, processing, accepted or failed.")] = None,
    delivery_status: Annotated[str | None, typer.Option(help="Such as delivered or bounced.")] = None,
    recipient: Annotated[str | None, typer.Option(help="A whole address.")] = None,
    key: Annotated[str | None, typer.Option(help="An idempotency key.")] = None,
    message_id: Annotated[str | None, typer.Option(help="A Message-ID header.")] = None,
    tag: Annotated[str | None, typer.Option(metavar="NAME=VALUE")] = None,
    stream: Annotated[str | None, typer.Option(help="A stream's name.")] = None,
    api_key_id: Annotated[UUID | None, typer.Option(help="The id of the API key that sent them.")] = None,
    after: Annotated[str | None, time_option("Made after then.")] = None,
    before: Annotated[str | None, time_option("Made before then.")] = None,
    account: ForAccount = None,
    all_accounts: AllAccounts = False,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first. Filters combine."""
    if tag and ":" not in tag.partition("=")[0]:
        tag = tag.replace("=", ":", 1)  # `send` takes name=value, and the API name:value
    with _connect(all_accounts or account is not None) as api:
        jobs = api.newest(
            "/jobs",
            limit,
            status=status,
            delivery_status=delivery_status,
            recipient=recipient,
            idempotency_key=key,
            message_id=message_id,
            tag=tag,
            stream=stream,
            api_key_id=api_key_id,
            created_after=after,
            created_before=before,
            account_id=account,
        )
    rows = jobs if as_json else [job | {"problem": job.get("error", {}).get("code", "")} for job in jobs]
    columns = ["id", "created_at", "status", "delivery_status", "problem", "recipient", "subject"]
    output.show_list(rows, as_json, ["account_id", *columns] if all_accounts else columns)


@app.command()
def show(job_id: UUID, all_accounts: AllAccounts = False, as_json: AsJson = False) -> None:
    """Show a job and its timeline, with the providers' replies."""
    with _connect(all_accounts) as api:
        job = api.get(f"/jobs/{job_id}")
        timeline = list(api.every(f"/jobs/{job_id}/events"))[::-1]
    output.show(job | {"timeline": timeline}, as_json, without=["timeline"])
    if not as_json:
        print()
        output.show_list(timeline, False, ["time", "type", "provider", "detail", "error"])


def _connect(operator: bool) -> AbstractContextManager[Api]:
    return as_operator() if operator else as_account()
