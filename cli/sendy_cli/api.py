"""Calls Sendy's HTTP API, and turns its refusals into exit codes. The client loads only when a command connects."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import quote, urlencode
from uuid import UUID

from sendy_cli.exits import Exit, exit_for, fail
from sendy_cli.output import Item, note

if TYPE_CHECKING:
    import httpx

    from sendy_client import SendyError

PAGE_SIZE = 1000
RETRIES = 4
TIMEOUT_SECONDS = 60  # longer than Envoy waits, so that its answer arrives


class Api:
    def __init__(self, http: "httpx.Client") -> None:
        self.http = http

    def call(self, method: str, path: str, *, retries: int = 0, **request: Any) -> Item:
        """Give `retries` only where doing it twice is the same as doing it once."""
        from sendy_client import retrying

        return retrying.call(self.http, self.http.build_request(method, path, **request), retries, _tell_of_retry)

    def get(self, path: str, *, retries: int = 0, **filters: object) -> Item:
        given = {name: str(value) for name, value in filters.items() if value is not None}
        # Envoy reads `+` as itself, as an address needs, so a space must be `%20`.
        return self.call("GET", f"{path}?{urlencode(given, quote_via=quote)}".removesuffix("?"), retries=retries)

    def post(self, path: str, **fields: object) -> Item:
        return self.call("POST", path, json=fields)

    def every(self, path: str, page_size: int = PAGE_SIZE, retries: int = 0, **filters: object) -> Iterator[Item]:
        cursor = ""
        while True:
            page = self.get(path, limit=page_size, cursor=cursor, retries=retries, **filters)
            yield from page["data"]
            if not (cursor := page["next_cursor"]):
                return

    def steps(self, path: str, retries: int = 0, **fields: object) -> Iterator[Item]:
        """The answers of an action that does its work a part at a time."""
        while True:
            step = self.call("POST", path, json=fields, retries=retries)
            fields["cursor"] = step.pop("next_cursor", "")
            yield step
            if not fields["cursor"]:
                return

    def newest(self, path: str, limit: int, /, **filters: object) -> list[Item]:
        """A limit of 0 is none."""
        if not limit:
            return list(self.every(path, PAGE_SIZE, 0, **filters))
        items = list(islice(self.every(path, min(limit + 1, PAGE_SIZE), 0, **filters), limit + 1))
        if len(items) > limit:
            note(f"These are the newest {limit}. Use --limit 0 for all.")
        return items[:limit]


def _tell_of_retry(error: "SendyError", pause: float) -> None:
    trouble = f"The answer was {error.status}" if error.status else f"No answer ({error.message})"
    note(f"{trouble}. Trying again in {round(pause, 1):g} s.")


def segment(text: str) -> str:
    """Text as one step of a path. Dots are escaped too, or `..` would name another route."""
    return quote(text, safe="").replace(".", "%2E")


def as_operator() -> AbstractContextManager[Api]:
    return _connect("SENDY_ADMIN", "/v1/admin")


def as_account(account_id: UUID | None = None) -> AbstractContextManager[Api]:
    """The account of SENDY_API_KEY, or with an id, the operator's routes for that account."""
    return _connect("SENDY_ADMIN", f"/v1/admin/accounts/{account_id}") if account_id else _connect("SENDY_API", "/v1")


@contextmanager
def _connect(prefix: str, root: str) -> Iterator[Api]:
    import httpx

    from sendy_client import SendyError, errors

    url, key = _setting(f"{prefix}_URL"), _setting(f"{prefix}_KEY")
    if not url.lower().startswith(("http://", "https://")):
        fail(Exit.BAD_SETTING, f"Bad setting: {prefix}_URL: must begin with http:// or https://")
    base_url = url.rstrip("/").removesuffix("/v1") + root  # SDKs want the `/v1`, so people will have it there
    try:
        with httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(TIMEOUT_SECONDS, connect=10),
            verify=url.lower().startswith("https://"),  # loading the CAs takes longer than most commands
        ) as http:
            yield Api(http)
    except SendyError as error:
        _refused(error, prefix)
    except httpx.HTTPStatusError as error:  # from a command that uses `http` itself
        _refused(errors.error_in(error.response), prefix)
    except httpx.RequestError as error:
        fail(Exit.TRY_AGAIN, f"Sendy is not answering at {prefix}_URL: {error}")
    except httpx.InvalidURL as error:
        fail(Exit.BAD_SETTING, f"Bad setting: {prefix}_URL: {error}")
    except json.JSONDecodeError:
        fail(Exit.BAD_SETTING, f"The answer is not Sendy's. Check {prefix}_URL.")
    except UnicodeEncodeError as error:
        fail(Exit.BAD_INPUT, f"Some text is not valid {error.encoding}. Check the arguments and the locale.")


def _setting(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value:
        fail(Exit.BAD_SETTING, f"Bad setting: {name}: is not set. For `sendy dev`, run: set -a; . .sendy/env; set +a")
    if not (value.isascii() and value.isprintable()):
        fail(Exit.BAD_SETTING, f"Bad setting: {name}: must be one line of ASCII")
    return value


def _refused(error: "SendyError", prefix: str) -> NoReturn:
    if error.status is None:
        fail(Exit.TRY_AGAIN, f"Sendy is not answering at {prefix}_URL: {error.message}")
    if error.name == "unexpected_answer":
        fail(Exit.TRY_AGAIN if error.retryable else Exit.BAD_SETTING, f"{error.message} Check {prefix}_URL.")
    others = "".join(f"\nemails[{each['index']}]: {each['message']}" for each in error.errors[1:])
    fail(exit_for(error.status, error.name), f"{error}{others}")
