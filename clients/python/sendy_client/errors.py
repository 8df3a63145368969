"""The one error that a call raises."""

from typing import Any, Literal

import httpx

from sendy_client.models import ErrorName

Name = ErrorName | Literal["no_answer", "unexpected_answer"]


class SendyError(Exception):
    """Go by `name`. Beside the API's names, `no_answer` is a network fault, and `unexpected_answer` is not Sendy's."""

    def __init__(self, name: Name, message: str, status: int | None = None, body: dict[str, Any] | None = None) -> None:
        super().__init__(name, message)  # as `pickle` will make it again, for a task queue
        self.name = name
        self.message = message
        self.status = status
        self.body = body or {}
        self.field: str | None = self.body.get("field")
        self.errors: list[dict[str, Any]] = self.body.get("errors", [])  # each bad email of a batch
        self.retry_after: float | None = None
        self.idempotency_key: str | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"

    @property
    def retryable(self) -> bool:
        """If so, a send may or may not be queued. Repeat it later under `idempotency_key`."""
        return self.name == "no_answer" or self.status in (408, 429) or (self.status or 0) >= 500


def read(response: httpx.Response) -> dict[str, Any]:
    """The body of a success. Raises for anything else."""
    if response.is_success and (body := _object(response)) is not None:
        return body
    raise error_in(response)


def error_in(response: httpx.Response) -> SendyError:
    body, status = _object(response) or {}, response.status_code
    if body.keys() >= {"name", "message"}:
        error = SendyError(body["name"], body["message"], status, body)
    else:
        error = SendyError("unexpected_answer", f"The answer ({status}) is not Sendy's.", status)
    asked = response.headers.get("retry-after", "")
    error.retry_after = float(asked) if asked.isdecimal() else None
    return error


def _object(response: httpx.Response) -> dict[str, Any] | None:
    try:
        body = response.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None
