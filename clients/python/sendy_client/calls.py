"""What the two clients share: their settings, how a request is written, and the results of `send_many`."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import quote
from uuid import UUID, uuid4

import httpx

from sendy_client.errors import SendyError
from sendy_client.models import Email, SendEmailRequest

RETRIES = 10  # about two minutes of pauses
TIMEOUT_SECONDS = 60.0  # longer than Sendy takes to give up, so that its answer arrives
CONCURRENCY = 8
PAGE_SIZE = 200

Keyed = Mapping[str, SendEmailRequest] | Iterable[tuple[str, SendEmailRequest]]

_KEY = re.compile(r"[ -~]{1,256}")


@dataclass(frozen=True)
class Result:
    """What became of one email of `send_many`. It has either `email` or `error`."""

    key: str
    email: Email | None = None
    error: SendyError | None = None


class Sending:
    """One `send_many`. Its workers share it, and each takes the next email when it is free."""

    def __init__(self, emails: Keyed, concurrency: int) -> None:
        if concurrency < 1:
            raise ValueError("`concurrency` must be 1 or more.")
        self.pairs = list(emails.items() if isinstance(emails, Mapping) else emails)
        self._waiting = iter(range(len(self.pairs)))
        self._results: dict[int, Result] = {}
        self._outage: SendyError | None = None

    def turns(self) -> Iterator[tuple[int, str, SendEmailRequest]]:
        for index in self._waiting:
            key, email = self.pairs[index]
            if not isinstance(key, str):  # `send` would make one up, and a rerun would mail this person again
                self.end(index, SendyError("idempotency_key_required", "Each email needs a key, which is text."))
            elif self._outage:
                self.end(index, _untried(self._outage, key))
            else:
                yield index, key, email

    def end(self, index: int, outcome: Email | SendyError) -> None:
        key = self.pairs[index][0]
        if not isinstance(outcome, SendyError):
            self._results[index] = Result(key, outcome)
            return
        self._results[index] = Result(key, error=outcome)
        # An outage that outlasted one email's retries would cost as long again for each of the others.
        if outcome.retryable and outcome.status != 429:
            self._outage = self._outage or outcome

    def abandon(self) -> None:
        for _ in self._waiting:
            pass

    def results(self) -> list[Result]:
        return [self._results[index] for index in range(len(self.pairs))]


def _untried(outage: SendyError, key: str) -> SendyError:
    error = SendyError(outage.name, f"Not tried, since an earlier email got: {outage.message}", outage.status)
    error.idempotency_key = key
    return error


def api_root(url: str) -> str:
    """Takes the address with or without `/v1`."""
    return url.rstrip("/").removesuffix("/v1") + "/v1"


def http_options(url: str | None, api_key: str | None, timeout: float) -> dict[str, Any]:
    url, api_key = _setting(url, "url", "SENDY_API_URL"), _setting(api_key, "api_key", "SENDY_API_KEY")
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("Sendy's URL must begin with http:// or https://.")
    return {
        "base_url": api_root(url),
        "headers": {"Authorization": f"Bearer {api_key}"},
        "timeout": httpx.Timeout(timeout, connect=min(timeout, 10)),
        "limits": httpx.Limits(max_connections=100, max_keepalive_connections=100),
    }


def _setting(given: str | None, name: str, variable: str) -> str:
    value = (os.environ.get(variable, "") if given is None else given).strip()
    if not (value and value.isascii() and value.isprintable()):
        raise ValueError(f"Give `{name}` or set {variable}, as one line of ASCII.")
    return value


def new_key(given: str | None) -> str:
    return f"client/{uuid4()}" if given is None else given


def build(
    http: httpx.Client | httpx.AsyncClient,
    method: str,
    path: str,
    body: object,
    query: Mapping[str, object] | None,
    key: str | None,
) -> httpx.Request:
    """The body is written once, so that a retry is the same request whatever the caller changes meanwhile."""
    headers = {} if body is None else {"Content-Type": "application/json"}
    if key is not None:
        if not _KEY.fullmatch(key := key.strip(" ")):
            raise SendyError("invalid_idempotency_key", "A key must be 1 to 256 printable ASCII characters.")
        headers["Idempotency-Key"] = key
    try:
        content = (
            None if body is None else json.dumps(body, default=_as_text, allow_nan=False, ensure_ascii=False).encode()
        )
        params = {name: _in_query(value) for name, value in (query or {}).items() if value is not None}
    except (TypeError, ValueError) as error:
        raise SendyError("invalid_request", str(error)) from None
    return http.build_request(method, path, content=content, params=params, headers=headers)


def segment(text: str) -> str:
    """Text as one step of a path. Dots are escaped too, or `..` would name another route."""
    if not text:
        raise SendyError("invalid_request", "The id is empty.")
    return quote(str(text), safe="").replace(".", "%2E")


def _in_query(value: object) -> str | int:
    return value if isinstance(value, str | int) else _as_text(value)


def _as_text(value: object) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise ValueError(f"The time {value} has no time zone. Give it one.")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
