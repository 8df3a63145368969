"""`sendy audit`: checks intake's jobs against billing's books and the daily figures, through the operator's API."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

import typer

from sendy_cli import output
from sendy_cli.api import Api, as_operator
from sendy_cli.exits import Exit
from sendy_cli.options import OPERATORS, AsJson
from sendy_cli.output import Item

if TYPE_CHECKING:
    import httpx

# Longer than billing needs to catch up without Kafka, at its default settings.
PATIENCE_SECONDS = 75
HOLD_FOR_STATUS = {"queued": "held", "processing": "held", "accepted": "charged", "failed": "released"}
LEDGERS_AT_ONCE = 100  # a call counts their unfinished jobs

app = typer.Typer()


@dataclass
class Findings:
    jobs: int = 0
    holds: int = 0
    accounts: int = 0
    differences: list[str] = field(default_factory=list)


def run_audit(admin: "httpx.Client", patience_seconds: float = PATIENCE_SECONDS) -> Findings:
    """Only reads, and no call reads more than a page of jobs or one day's.

    On a live system the two sides differ for a moment. So what differs is looked at again, until it agrees or the
    patience is spent.
    """
    listed = Api(admin).every
    findings = Findings()
    suspects = []
    for job_id, job, hold in _side_by_side(listed("/jobs"), listed("/holds")):
        findings.jobs += job is not None
        findings.holds += hold is not None
        if _difference(job_id, job, hold):
            suspects.append(job_id)

    deadline = time.monotonic() + patience_seconds
    accounts: list[str] | None = None  # those that have differed at every look
    while True:
        last_look = time.monotonic() >= deadline
        of_jobs = {job_id: text for job_id in suspects if (text := _look_again(admin, job_id))}
        ledgers = {each["account_id"]: [*_ledger_differences(each)] for each in listed("/ledgers", LEDGERS_AT_ONCE)}
        suspects, accounts = (
            list(of_jobs),
            [each for each in (ledgers if accounts is None else accounts) if ledgers[each]],
        )
        if last_look or not (suspects or accounts):
            break
        time.sleep(1)
    findings.accounts = len(ledgers)
    findings.differences += [*of_jobs.values(), *(text for each in accounts for text in ledgers[each])]
    findings.differences += map(_usage_difference, listed("/usage/differences"))
    findings.differences += map(_figure_difference, listed("/stats/differences"))
    return findings


def _side_by_side(jobs: Iterator[Item], holds: Iterator[Item]) -> Iterator[tuple[str, Item | None, Item | None]]:
    """Both lists fall by job id, so they can be compared in constant memory."""
    job, hold = next(jobs, None), next(holds, None)
    while job or hold:
        job_id, held_id = job["id"] if job else "", hold["job_id"] if hold else ""
        newest = max(job_id, held_id)
        yield newest, job if job_id == newest else None, hold if held_id == newest else None
        job = next(jobs, None) if job_id == newest else job
        hold = next(holds, None) if held_id == newest else hold


def _look_again(admin: "httpx.Client", job_id: str) -> str | None:
    def look_up(path: str) -> Item | None:
        response = admin.get(f"{path}/{job_id}")
        return None if response.status_code == 404 else dict(response.raise_for_status().json())

    return _difference(job_id, look_up("/jobs"), look_up("/holds"))


def _difference(job_id: str, job: Item | None, hold: Item | None) -> str | None:
    if job is None:
        return f"The {hold['state']} hold {job_id} of account {hold['account_id']} has no job." if hold else None
    if hold is None:
        return f"The {job['status']} job {job_id} of account {job['account_id']} has no hold."
    if job["account_id"] != hold["account_id"]:
        return f"The job {job_id} is account {job['account_id']}'s, but its hold is {hold['account_id']}'s."
    if hold["state"] != HOLD_FOR_STATUS[job["status"]]:
        return f"The job {job_id} is {job['status']}, but its hold is {hold['state']}."
    return None


def _ledger_differences(ledger: Item) -> Iterator[str]:
    pairs = (
        (
            "granted",
            ledger["granted"],
            "available + reserved + used",
            sum(ledger[n] for n in ("available", "reserved", "used")),
        ),
        ("reserved", ledger["reserved"], "its count of open holds", ledger["held_holds"]),
    )
    for name, value, other_name, other in pairs:
        if value != other:
            yield f"Account {ledger['account_id']} has {name} {value:.0f}, but {other_name} is {other:.0f}."


def _by_how_much(found: Item) -> str:
    return f"{abs(found['missing'])} {'under' if found['missing'] > 0 else 'over'}"


def _usage_difference(found: Item) -> str:
    return f"The usage of account {found['account_id']} on {found['date']} is {_by_how_much(found)} its charges."


def _figure_difference(found: Item) -> str:
    return (
        f"The figure `{found['figure']}` of account {found['account_id']}, stream {found['stream']}, "
        f"on {found['date']} is {_by_how_much(found)} the count of its jobs."
    )


@app.command(rich_help_panel=OPERATORS)
def audit(
    patience: Annotated[float, typer.Option(help="Seconds that a difference may take to settle.")] = PATIENCE_SECONDS,
    as_json: AsJson = False,
) -> None:
    """Check that every job has its credit and every credit its job, and that the daily figures count the jobs.

    Exits with 1 if anything differs.
    """
    with as_operator() as api, output.waiting("Comparing jobs with holds and figures"):
        findings = run_audit(api.http, patience)
    for difference in [] if as_json else findings.differences:
        print(difference)
    summary = f"{findings.jobs} jobs, {findings.holds} holds and {findings.accounts} accounts checked"
    output.report(vars(findings), as_json, f"{summary}: {len(findings.differences)} differences.")
    if findings.differences:
        raise typer.Exit(Exit.FELL_SHORT)
