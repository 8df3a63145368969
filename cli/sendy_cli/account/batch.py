"""`sendy batch`."""

import json
import re
from typing import Annotated

import typer

from sendy_cli import output
from sendy_cli.account.idempotency import under_key
from sendy_cli.api import RETRIES, as_account
from sendy_cli.exits import Exit, fail
from sendy_cli.options import USERS, AsJson

_SPACE = re.compile(r"\s*")

app = typer.Typer()


@app.command(rich_help_panel=USERS)
def batch(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(help="The API's emails as a JSON array, or one a line. - is standard input."),
    ],
    key: Annotated[str | None, typer.Option(help="The idempotency key. The default is a new one.")] = None,
    retries: Annotated[int, typer.Option(min=0, help="Further tries, under the same key.")] = RETRIES,
    as_json: AsJson = False,
) -> None:
    """Send up to 100 emails, all or none."""
    body = _as_array(file.read())
    with under_key(key) as key, as_account() as api:
        headers = {"Idempotency-Key": key, "Content-Type": "application/json"}
        emails = api.call("POST", "/emails/batch", content=body, headers=headers, retries=retries)["data"]
    for position, email in enumerate(emails):
        for warning in email["warnings"]:
            output.note(f"Warning: emails[{position}]: {warning}")
    output.show_list(emails, as_json, ["id", "status", "replayed", "to", "subject"])


def _as_array(content: bytes) -> str:
    """Each value goes on as it was written, so the API reads and compares it as any other client's."""
    values, position = [], 0
    try:
        text = content.decode(json.detect_encoding(content))
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            _, position = json.JSONDecoder().raw_decode(text, space.end())
            values.append(text[space.end() : position])
    except UnicodeDecodeError:
        fail(Exit.BAD_INPUT, "The file is not UTF-8. Save it as UTF-8.")
    except (ValueError, RecursionError) as error:
        fail(Exit.BAD_INPUT, f"The file is not JSON: {error}")
    if not values:
        fail(Exit.BAD_INPUT, "The file holds no email.")
    return values[0] if len(values) == 1 and values[0].startswith("[") else f"[{','.join(values)}]"
