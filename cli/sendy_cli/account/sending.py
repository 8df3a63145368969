"""`sendy send`, `email`, `emails`, `reschedule` and `cancel`."""

import base64
import time
from pathlib import Path
from typing import Annotated
from uuid import UUID

import typer

from sendy_cli import output
from sendy_cli.account.idempotency import run_again, under_key
from sendy_cli.account.variables import Locale, Variables, VariablesFile, read_variables
from sendy_cli.api import RETRIES, Api, as_account
from sendy_cli.exits import Exit, fail
from sendy_cli.options import DEFAULT_LIMIT, USERS, AsJson, Limit, time_option
from sendy_cli.output import Item

POLL_SECONDS = 0.5
_OF_THE_CALL = ("replayed", "warnings")  # which a look-up does not repeat

app = typer.Typer()
Addresses = Annotated[list[str] | None, typer.Option(metavar="ADDRESS", help="May be repeated.")]
BodyFile = Annotated[typer.FileBinaryRead | None, typer.Option(help="A UTF-8 file, or - for standard input.")]
EmailId = Annotated[UUID, typer.Argument(metavar="EMAIL_ID")]


@app.command(rich_help_panel=USERS)
def send(
    sender: Annotated[str, typer.Option("--from", metavar="ADDRESS", help="At a verified domain.")],
    subject: Annotated[str | None, typer.Option(help="Required, unless a template gives it.")] = None,
    to: Addresses = None,
    cc: Addresses = None,
    bcc: Addresses = None,
    reply_to: Addresses = None,
    text: Annotated[str | None, typer.Option(help="The plain body.")] = None,
    text_file: BodyFile = None,
    html: Annotated[str | None, typer.Option(help="The HTML body.")] = None,
    html_file: BodyFile = None,
    template: Annotated[str | None, typer.Option(metavar="NAME", help="In place of the bodies.")] = None,
    template_version: Annotated[int | None, typer.Option(min=1, help="The default is the newest.")] = None,
    locale: Locale = None,
    var: Variables = None,
    vars_file: VariablesFile = None,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="The default is `default`.")] = None,
    attach: Annotated[list[Path] | None, typer.Option(exists=True, dir_okay=False, help="A file to attach.")] = None,
    inline: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="An image that the HTML shows as cid:NAME.")
    ] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="NAME:VALUE", help="A further header.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A label for the jobs.")] = None,
    scheduled_at: Annotated[str | None, time_option("Not before then.")] = None,
    expires_at: Annotated[str | None, time_option("Fail if still queued then.")] = None,
    expires_in: Annotated[int | None, typer.Option(min=1, metavar="SECONDS", help="Or after this long.")] = None,
    key: Annotated[str | None, typer.Option(help="The idempotency key. The default is a new one.")] = None,
    retries: Annotated[int, typer.Option(min=0, help="Further tries, under the same key.")] = RETRIES,
    wait: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Wait up to this long for the jobs to end.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send an email."""
    headers = _pairs("--header", header, ":")
    if len(dict(headers)) < len(headers):
        fail(Exit.BAD_INPUT, "--header gives the same name twice.")
    choice = {"variables": read_variables(var, vars_file), "locale": locale, "version": template_version}
    if not template and any(choice.values()):
        fail(Exit.BAD_INPUT, "--var, --vars-file, --locale and --template-version need --template.")
    if not template and subject is None:
        fail(Exit.BAD_INPUT, "Give --subject, or a --template that has one.")
    request = {
        "from": sender,
        "to": to,
        "cc": cc,
        "bcc": bcc,
        "reply_to": reply_to,
        "subject": subject,
        "text": _body("--text", text, text_file),
        "html": _body("--html", html, html_file),
        "template": template and {"id": template, **choice},
        "stream": stream,
        "attachments": [*map(_file, attach or []), *(_file(path) | {"content_id": path.name} for path in inline or [])],
        "headers": dict(headers),
        "tags": [{"name": name, "value": value} for name, value in _pairs("--tag", tag, "=")],
        "scheduled_at": scheduled_at,
        "expires_at": expires_at,
        "expires_in": expires_in,
    }
    with under_key(key) as key, as_account() as api:
        given = {name: value for name, value in request.items() if value}
        email = api.call("POST", "/emails", json=given, headers={"Idempotency-Key": key}, retries=retries)
        _warn(email)
        if wait is not None:
            email = _once_ended(api, email, wait) | {name: email[name] for name in _OF_THE_CALL if name in email}
    _show_email(email, as_json)
    if wait is not None and _unfinished(email):
        fail(Exit.TRY_AGAIN, f"Not every job has ended after {wait:g} s. To wait more, {run_again(key)}")
    if wait is not None and any(job["status"] == "failed" for job in email["jobs"]):
        fail(Exit.FELL_SHORT, "Not every job was accepted.")


@app.command("email", rich_help_panel=USERS)
def show_email(email_id: EmailId, as_json: AsJson = False) -> None:
    """Show an email with its jobs."""
    with as_account() as api:
        _show_email(api.get(f"/emails/{email_id}"), as_json)


@app.command("emails", rich_help_panel=USERS)
def list_emails(
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Only this stream's.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List emails, newest first."""
    with as_account() as api:
        emails = api.newest("/emails", limit, stream=stream)
    columns = ["id", "created_at", "status", "last_event", "stream", "to", "subject"]
    output.show_list(emails if as_json else [*map(_readable, emails)], as_json, columns)


@app.command(rich_help_panel=USERS)
def reschedule(
    email_id: EmailId,
    scheduled_at: Annotated[str, time_option("The new time.")],
    as_json: AsJson = False,
) -> None:
    """Move an email's jobs that have had no attempt. Exits with 1 if it was too late for any."""
    with as_account() as api:
        email = api.call("PATCH", f"/emails/{email_id}", json={"scheduled_at": scheduled_at}, retries=RETRIES)
    _warn(email)
    _show_email(email, as_json)
    if late := sum(job["status"] != "queued" or job["attempts"] > 0 for job in email["jobs"]):
        fail(Exit.FELL_SHORT, f"It was too late for {late} of {len(email['jobs'])} jobs.")


@app.command(rich_help_panel=USERS)
def cancel(email_id: EmailId, as_json: AsJson = False) -> None:
    """Cancel an email's queued jobs. Exits with 1 if it was too late for any."""
    with as_account() as api:
        email = api.post(f"/emails/{email_id}/cancel")
    _show_email(email, as_json)
    if late := sum(job["status"] != "failed" for job in email["jobs"]):
        fail(Exit.FELL_SHORT, f"It was too late for {late} of {len(email['jobs'])} jobs.")


def _pairs(option: str, given: list[str] | None, separator: str) -> list[tuple[str, str]]:
    pairs = []
    for each in given or []:
        name, found, value = each.partition(separator)
        if not found:
            fail(Exit.BAD_INPUT, f"{option} must be NAME{separator}VALUE, not {each!r}.")
        pairs.append((name.strip(), value.strip()))
    return pairs


def _body(option: str, text: str | None, file: typer.FileBinaryRead | None) -> str | None:
    if file is None:
        return text
    if text is not None:
        fail(Exit.BAD_INPUT, f"Give {option} or {option}-file, not both.")
    try:
        return file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        fail(Exit.BAD_INPUT, f"{option}-file is not UTF-8. Save it as UTF-8.")


def _file(path: Path) -> dict[str, str]:
    if not (content := path.read_bytes()):
        fail(Exit.BAD_INPUT, f"{path} is empty, so it cannot be attached. Leave it out.")
    return {"filename": path.name, "content": base64.b64encode(content).decode()}


def _unfinished(email: Item) -> int:
    return sum(job["status"] in ("queued", "processing") for job in email["jobs"])


def _once_ended(api: Api, email: Item, seconds: float) -> Item:
    deadline = time.monotonic() + seconds
    with output.progress("Sending", _unfinished(email)) as advance:
        while (before := _unfinished(email)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            email = api.get(f"/emails/{email['id']}", retries=RETRIES)
            advance(before - _unfinished(email))
    return email


def _warn(email: Item) -> None:
    for warning in email.get("warnings", []):
        output.note(f"Warning: {warning}")


def _readable(email: Item) -> Item:
    return email | {"to": ", ".join(email.get("to", []))}


def _show_email(email: Item, as_json: bool) -> None:
    output.show(email if as_json else _readable(email), as_json, without=["jobs", "warnings"])
    if not as_json:
        print()
        output.show_list(email["jobs"], False, ["id", "recipient", "status", "delivery_status", "error"])
