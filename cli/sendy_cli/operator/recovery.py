"""`sendy backup`, `restore` and `repair`. They go to the databases and Kafka themselves, so Sendy need not run."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sendy_cli import output
from sendy_cli.exits import Exit, fail
from sendy_cli.options import OPERATORS, AsJson, Yes, confirm
from sendy_deploy import services

if TYPE_CHECKING:
    from sendy_common.runtime.settings import KafkaSettings

app = typer.Typer()

_CHANGES = {
    "jobs_caught_up": "Jobs brought up to date, so that what ended stays ended",
    "jobs_revived": "Later jobs brought back as records, with their idempotency keys",
    "bodies_lost": "Of those, unsent jobs failed as body_lost",
    "outcomes_unknown": "Jobs that may have been sent, held back as outcome_unknown",
    "accounts_revived": "Later accounts brought back, without keys or domains",
    "grants": "Grants applied again",
    "loans": "Accounts lent the credits that they spent from a lost grant",
    "revocations": "API keys revoked again",
    "access_changes": "Members, operators and admin keys removed or changed again",
    "sign_ins_ended": "Sign-ins to the consoles ended",
    "streams": "Streams made, changed or deleted again",
    "retentions": "Accounts whose retention was set again",
    "pauses": "Accounts paused or resumed again",
    "closings": "Accounts closed again",
    "endpoints_closed": "Webhook endpoints of closed accounts turned off again",
    "transfers": "Domains taken from their old owner again",
    "domains_deleted": "Domains deleted again",
    "shares_ended": "Shares of domains ended again",
    "erasures": "Emails erased again",
    "entries_added": "Suppressions and blocks added again",
    "entries_removed": "Suppressions and blocks removed again",
}
_CHOICE = """
Kafka cannot tell whether the jobs that are held back were sent. Once Sendy runs, look at them and choose:
  sendy jobs list --all-accounts --error-code outcome_unknown
  sendy jobs retry-now --all-accounts --error-code outcome_unknown   # some may arrive twice
  sendy jobs cancel --all-accounts --error-code outcome_unknown      # some may never arrive"""


@app.command(rich_help_panel=OPERATORS)
def backup(folder: Path, as_json: AsJson = False) -> None:
    """Dump all four databases into a new folder. Sendy can keep running."""
    from sendy_deploy import backups

    with _explained(), output.waiting("Dumping"):
        manifest = backups.back_up(folder, _database_urls())
    output.report(manifest, as_json, f"Backed up to {folder}. Restoring it also needs SENDY_SECRET_KEY.")


@app.command(rich_help_panel=OPERATORS)
def restore(
    folder: Path,
    only: Annotated[list[str] | None, typer.Argument(metavar="[SERVICE]...", help="The default is all four.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Put a backup into the databases, migrate them, and repair. Stop Sendy first."""
    from sendy_deploy import backups
    from sendy_deploy.repair import check_kafka
    from sendy_deploy.upgrade import upgrade

    if unknown := set(only or ()).difference(services.WITH_DATABASE):
        fail(Exit.BAD_INPUT, f"{min(unknown)} has no database. Name any of {', '.join(services.WITH_DATABASE)}.")
    names = [name for name in services.WITH_DATABASE if not only or name in only]
    urls, kafka = _database_urls(), _kafka()
    with _explained("Nothing was changed."):
        backups.check(folder, names)
        replaced = [name for name in names if backups.has_data(name, urls[name])]
        asyncio.run(check_kafka(kafka))
    if replaced:
        confirm(f"Replace all the data of {', '.join(replaced)} with that in {folder}?", yes)
    with _explained("Start nothing until a restore has finished."):
        for name in names:
            with output.waiting(f"Restoring {name}"):
                backups.restore(folder, name, urls[name])
            output.note(f"Restored {name}.")
        list(upgrade(services.WITH_DATABASE, urls.__getitem__))
        done = _repair(urls, kafka, commit=True, restored=names)
    _show(done, as_json, "Repaired:")


@app.command(rich_help_panel=OPERATORS)
def repair(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Mend databases that went back in time, from Kafka and each other. Safe to repeat."""
    urls, kafka = _database_urls(), _kafka()
    with _explained("Keep the dispatchers stopped until a repair has finished."):
        plan = _repair(urls, kafka, commit=False)
        if dry_run or not plan.keys() & _CHANGES:
            _show(plan, as_json, "A repair would do this:", with_choice=False)
            return
        for line in ("A repair will do this:", *_lines(plan)):
            output.note(line)
        confirm("Go on?", yes)
        _show(_repair(urls, kafka, commit=True), as_json, "Repaired:")


def _repair(
    urls: dict[str, str], kafka: "KafkaSettings", *, commit: bool, restored: Collection[str] = ()
) -> Counter[str]:
    from sendy_deploy.repair import repair as mend

    with output.waiting("Repairing" if commit else "Comparing the databases with Kafka"):
        return asyncio.run(mend(urls, kafka, commit=commit, restored=restored))


def _lines(done: Counter[str]) -> list[str]:
    return [f"{done[name]:>9}  {words}" for name, words in _CHANGES.items() if done[name]]


def _show(done: Counter[str], as_json: bool, heading: str, *, with_choice: bool = True) -> None:
    if as_json:
        output.print_json(dict(done))
        return
    print(*([heading, *lines] if (lines := _lines(done)) else ["There is nothing to repair."]), sep="\n")
    if done["keys_lost"]:
        print(f"API keys that were made since and are lost: {done['keys_lost']}. Their owners need new ones.")
    if done["outcomes_unknown"] and with_choice:
        print(_CHOICE)


@contextmanager
def _explained(advice: str = "") -> Iterator[None]:
    from sendy_common.errors import SendyError
    from sendy_deploy.backups import BackupError
    from sendy_deploy.upgrade import UpgradeError

    try:
        yield
    except (BackupError, UpgradeError, OSError) as error:
        fail(Exit.FELL_SHORT, f"{' '.join(str(error).split())} {advice}".strip())
    except SendyError as error:
        cause = " ".join(str(error.__cause__ or error).split())
        fail(
            Exit.TRY_AGAIN, f"Check SENDY_KAFKA, the database URLs, and that `sendy migrate` was run: {cause} {advice}"
        )


def _database_urls() -> dict[str, str]:
    from sendy_common.runtime.settings import database_urls

    return database_urls(services.WITH_DATABASE)


def _kafka() -> "KafkaSettings":
    from sendy_common.runtime.settings import KafkaSettings, load

    return load(KafkaSettings)
