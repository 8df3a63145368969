"""`sendy jobs`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Annotated
from uuid import UUID, uuid4

import typer

from sendy_cli import output
from sendy_cli.account.job_filters import with_filters
from sendy_cli.api import RETRIES, Api, as_account, as_operator
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, AsJson, Limit, Yes, confirm, group
from sendy_cli.output import Item

app = group("Find out what became of mail, and cancel, retry or resend it.")
AllAccounts = Annotated[bool, typer.Option("--all-accounts", help="In every account, as the operator.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count.")]


@app.command("list")
@with_filters
def list_jobs(
    filters: Item, all_accounts: AllAccounts = False, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False
) -> None:
    """List jobs, newest first. Filters combine."""
    with _connect(all_accounts or "account_id" in filters) as api:
        jobs = api.newest("/jobs", limit, **filters)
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


@app.command()
@with_filters
def cancel(
    filters: Item,
    job_id: Annotated[UUID | None, typer.Argument(metavar="[JOB_ID]", help="One job of the account.")] = None,
    all_accounts: AllAccounts = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Cancel one job, or the unfinished jobs that match. One in mid-attempt is not tried again."""
    if job_id is None:
        _act("cancel", "canceled", filters, all_accounts, dry_run, yes, as_json)
        return
    if dry_run or filters or all_accounts:
        fail(Exit.BAD_INPUT, "Give a job's id alone, or filters without one.")
    with as_account() as api:
        job = api.post(f"/jobs/{job_id}/cancel")
    if job["status"] == "processing":
        output.report(job, as_json, "It is in mid-attempt, and may still be accepted. It will not be tried again.")
    elif job.get("error", {}).get("code") == "canceled":
        output.report(job, as_json, "Canceled.")
    else:
        fail(Exit.FELL_SHORT, f"It was too late: the job is {job['status']}.")


@app.command()
@with_filters
def retry_now(
    filters: Item, all_accounts: AllAccounts = False, dry_run: DryRun = False, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Try at once the matching jobs that wait for a retry."""
    _act("retry-now", "retried", filters, all_accounts, dry_run, yes, as_json)


@app.command()
@with_filters
def resend(
    filters: Item,
    job_id: Annotated[UUID | None, typer.Argument(metavar="[JOB_ID]", help="One job, failed or accepted.")] = None,
    all_accounts: AllAccounts = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Send one job's message again, or those of the matching jobs that failed. Each costs a credit."""
    if job_id is None:
        _act("resend", "resent", filters, all_accounts, dry_run, yes, as_json)
        return
    if dry_run or filters.keys() - {"account_id"}:
        fail(Exit.BAD_INPUT, "Give a job's id alone, or filters without one.")
    with _connect(all_accounts or "account_id" in filters) as api:
        key = {"Idempotency-Key": f"resend/{uuid4()}"}
        email = api.call("POST", f"/jobs/{job_id}/resend", json={}, headers=key, retries=RETRIES)
    output.report(email, as_json, f"Queued as {email['jobs'][0]['id']}")


def _act(action: str, done: str, filters: Item, all_accounts: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    if not filters:
        fail(Exit.BAD_INPUT, "Give at least one filter, such as --status or --after.")
    with _connect(all_accounts or "account_id" in filters) as api:
        with output.waiting("Counting"):
            planned = _total(list(_steps(api, action, filters, dry_run=True)))
        if dry_run or not planned["count"]:
            output.report(planned, as_json, _sentence(planned, f"to be {done}"))
            return
        confirm(f"{_sentence(planned, f'to be {done}')} Go on?", yes)
        steps: list[Item] = []
        try:
            with output.progress(action.capitalize(), planned["count"]) as advance:
                for step in _steps(api, action, filters, dry_run=False):
                    steps.append(step)
                    advance(step["count"])
        except BaseException:
            output.note(f"Stopped after {_total(steps)['count']} of {planned['count']}. Run it again to do the rest.")
            raise
        finally:
            output.report(_total(steps), as_json, _sentence(_total(steps), done))


def _steps(api: Api, action: str, filters: Item, *, dry_run: bool) -> Iterator[Item]:
    return api.steps(f"/job-actions/{action}", RETRIES, filter=filters, dry_run=dry_run)


def _total(steps: list[Item]) -> Item:
    reasons = sum((Counter(step["skipped_for"]) for step in steps), Counter[str]())
    return {"count": sum(step["count"] for step in steps), "skipped": reasons.total(), "skipped_for": dict(reasons)}


def _sentence(total: Item, done: str) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(total["skipped_for"].items()))
    return f"Jobs {done}: {total['count']}." + (f" Skipped: {reasons}." if reasons else "")


def _connect(operator: bool) -> AbstractContextManager[Api]:
    return as_operator() if operator else as_account()
