"""Adds a list that has been read to the account's suppressions, or shows what that would do."""

from dataclasses import dataclass, field

import typer

from sendy_cli import output
from sendy_cli.api import PAGE_SIZE, RETRIES, Api, as_account
from sendy_cli.exits import Exit
from sendy_cli.list_entries import AddressList, BadRow, Entry


@dataclass
class _Outcome:
    added: int = 0
    already_listed: int = 0
    rejected: list[BadRow] = field(default_factory=list)
    would_add: list[output.Item] = field(default_factory=list)


def run(listed: AddressList, default_reason: str, *, dry_run: bool, as_json: bool) -> None:
    _tell_what_was_assumed(listed, default_reason)
    entries = [entry._replace(reason=entry.reason or default_reason) for entry in listed.entries]
    with as_account() as api:
        outcome = _rehearse(api, entries) if dry_run else _add(api, entries)
    rejected = sorted(listed.bad_rows + outcome.rejected)
    skipped = [BadRow(each.line, f"{each.address} is a soft bounce, and is skipped.") for each in listed.soft_bounces]

    if as_json:
        result: output.Item = {"added": outcome.added, "already_listed": outcome.already_listed}
        result |= {"rejected": [row._asdict() for row in rejected], "skipped": [row._asdict() for row in skipped]}
        output.print_json(result | ({"dry_run": True, "entries": outcome.would_add} if dry_run else {}))
    else:
        for row in sorted(rejected + skipped):
            output.note(f"{listed.unit} {row.line}: {row.message}")
        if outcome.would_add:
            output.show_list(outcome.would_add, False, ["address", "reason"])
        added = f"Dry run: {outcome.added} would be added" if dry_run else f"{outcome.added} added"
        soft = f", {len(skipped)} skipped as soft bounces" if skipped else ""
        print(f"{added}, {outcome.already_listed} already listed, {len(rejected)} rejected{soft}.")
    if rejected:
        raise typer.Exit(Exit.FELL_SHORT)


def _tell_what_was_assumed(listed: AddressList, default_reason: str) -> None:
    if listed.title_lines:
        output.note(f"Lines passed over as titles: {listed.title_lines}")
    if unexplained := sum(entry.reason is None for entry in listed.entries):
        output.note(f"Rows that give no reason that Sendy knows, and get `{default_reason}`: {unexplained}")
    for note in listed.notes:
        output.note(note)


def _add(api: Api, entries: list[Entry]) -> _Outcome:
    outcome = _Outcome()
    with output.progress("Importing", len(entries)) as advance:
        for start in range(0, len(entries), PAGE_SIZE):
            part = entries[start : start + PAGE_SIZE]
            body = {"entries": [{"address": entry.address, "reason": entry.reason} for entry in part]}
            result = api.call("POST", "/suppression-imports", json=body, retries=RETRIES)
            outcome.added += result["added"]
            outcome.already_listed += result["already_listed"]
            outcome.rejected += (BadRow(part[each["index"]].line, each["message"]) for each in result["rejected"])
            advance(len(part))
    return outcome


def _rehearse(api: Api, entries: list[Entry]) -> _Outcome:
    from sendy_common.addresses import parse_address
    from sendy_common.errors import SendyError

    with output.waiting("Reading the account's list"):
        known = {entry["address"] for entry in api.every("/suppressions", retries=RETRIES)}
    outcome = _Outcome()
    for entry in entries:
        try:
            key = parse_address("address", entry.address).key
        except SendyError as error:
            outcome.rejected.append(BadRow(entry.line, error.message))
            continue
        if key in known:
            outcome.already_listed += 1
        else:
            known.add(key)
            outcome.added += 1
            outcome.would_add.append({"line": entry.line, "address": key, "reason": entry.reason})
    return outcome
