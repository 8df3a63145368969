"""Adds a list that has been read to the account's suppressions, or shows what that would do."""

from dataclasses import dataclass, field

import typer

from sendy_cli import output
from sendy_cli.api import PAGE_SIZE, RETRIES, Api, as_account
from sendy_cli.exits import Exit, fail
from sendy_common.address_lists.entries import AddressList, BadRow, NewEntry


@dataclass
class _Outcome:
    added: int = 0
    already_listed: int = 0
    rejected: list[BadRow] = field(default_factory=list)
    would_add: list[output.Item] = field(default_factory=list)


def run(listed: AddressList, default_reason: str, *, dry_run: bool, as_json: bool, stream: str = "") -> None:
    _tell_what_was_assumed(listed, default_reason)
    entries = listed.new_entries(default_reason, stream)
    if stream and (wider := sum(not entry.stream for entry in entries)):
        output.note(f"Bounces and complaints, which hold for the whole account: {wider}")
    with as_account() as api:
        if stream and stream.strip().lower() not in _stream_names(api):
            fail(Exit.BAD_INPUT, _no_stream(stream))
        outcome = _rehearse(api, entries) if dry_run else _add(api, entries)
    rejected = sorted(listed.bad_rows + outcome.rejected)
    skipped = [BadRow(each.line, f"{each.address} is a soft bounce, and is skipped.") for each in listed.soft_bounces]
    skipped += (
        BadRow(each.line, f"{each.address} is still subscribed, and is skipped.") for each in listed.subscribers
    )
    skipped.sort()

    if as_json:
        result: output.Item = {"added": outcome.added, "already_listed": outcome.already_listed}
        result |= {"rejected": [row._asdict() for row in rejected], "skipped": [row._asdict() for row in skipped]}
        output.print_json(result | ({"dry_run": True, "entries": outcome.would_add} if dry_run else {}))
    else:
        for row in sorted(rejected + skipped):
            output.note(f"{listed.unit} {row.line}: {row.message}")
        if outcome.would_add:
            output.show_list(outcome.would_add, False, ["address", "reason", "stream"])
        added = f"Dry run: {outcome.added} would be added" if dry_run else f"{outcome.added} added"
        kinds = {"soft bounces": listed.soft_bounces, "still subscribed": listed.subscribers}
        left_out = "".join(f", {len(rows)} skipped as {kind}" for kind, rows in kinds.items() if rows)
        print(f"{added}, {outcome.already_listed} already listed, {len(rejected)} rejected{left_out}.")
    if rejected:
        raise typer.Exit(Exit.FELL_SHORT)


def _tell_what_was_assumed(listed: AddressList, default_reason: str) -> None:
    if listed.title_lines:
        output.note(f"Lines passed over as titles: {listed.title_lines}")
    if unexplained := sum(entry.reason is None for entry in listed.entries):
        output.note(f"Rows that give no reason that Sendy knows, and get `{default_reason}`: {unexplained}")
    for note in listed.notes:
        output.note(note)


def _stream_names(api: Api) -> set[str]:
    return {stream["name"] for stream in api.every("/streams", retries=RETRIES)}


def _no_stream(name: str) -> str:
    return f"The account has no stream named {name!r}. Make it with `sendy streams create`."


def _fields(entry: NewEntry) -> output.Item:
    return {"address": entry.address, "reason": entry.reason} | ({"stream": entry.stream} if entry.stream else {})


def _add(api: Api, entries: list[NewEntry]) -> _Outcome:
    outcome = _Outcome()
    with output.progress("Importing", len(entries)) as advance:
        for start in range(0, len(entries), PAGE_SIZE):
            part = entries[start : start + PAGE_SIZE]
            body = {"entries": [*map(_fields, part)]}
            result = api.call("POST", "/suppression-imports", json=body, retries=RETRIES)
            outcome.added += result["added"]
            outcome.already_listed += result["already_listed"]
            outcome.rejected += (BadRow(part[each["index"]].line, each["message"]) for each in result["rejected"])
            advance(len(part))
    return outcome


def _rehearse(api: Api, entries: list[NewEntry]) -> _Outcome:
    from sendy_common.errors import SendyError
    from sendy_common.fields.addresses import parse_address

    with output.waiting("Reading the account's list"):
        by_stream = any(entry.stream for entry in entries)
        streams = _stream_names(api) if by_stream else set()
        listed = api.every("/suppressions", retries=RETRIES, stream="*" if by_stream else None)
        known = {(entry["address"], entry.get("stream", "")) for entry in listed}
    outcome = _Outcome()
    new: dict[tuple[str, str], output.Item] = {}
    for entry in entries:
        try:
            key = parse_address("address", entry.address).key
        except SendyError as error:
            outcome.rejected.append(BadRow(entry.line, error.message))
            continue
        if entry.stream and entry.stream not in streams:
            outcome.rejected.append(BadRow(entry.line, _no_stream(entry.stream)))
        elif (key, entry.stream) in known:
            outcome.already_listed += 1
            if entry.reason == "complaint" and (earlier := new.get((key, entry.stream))):
                earlier["reason"] = entry.reason
        else:
            known.add((key, entry.stream))
            outcome.added += 1
            new[key, entry.stream] = {"line": entry.line, **_fields(entry), "address": key}
    outcome.would_add = list(new.values())
    return outcome
