"""The error table, and how an error crosses gRPC."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2

Code = grpc.StatusCode
_DETAILS_KEY = "grpc-status-details-bin"
_INTERNAL = "Sendy met an unexpected fault, which is in its log. Try again."
SERVICE_TOKEN = "service token"  # the `fault` when it is refused
# An error travels in trailers. Envoy takes 60 KB of those, and gRPC clients 8 KB, with the details in base64.
_MAX_BODY_BYTES = 40_000
_MAX_DETAILS_BYTES = 4000
_TOLD_IN_THE_MESSAGE = 5


class Kind(NamedTuple):
    http: int
    grpc: Code
    smtp: str = "451 4.3.0"


KINDS = {
    "idempotency_key_required": Kind(400, Code.INVALID_ARGUMENT),
    "invalid_idempotency_key": Kind(400, Code.INVALID_ARGUMENT, "554 5.5.4"),
    "invalid_request": Kind(400, Code.INVALID_ARGUMENT, "554 5.6.0"),
    "unauthenticated": Kind(401, Code.UNAUTHENTICATED, "535 5.7.8"),
    # Temporary over SMTP, so that a relaying server keeps the mail until a top-up.
    "insufficient_credits": Kind(402, Code.FAILED_PRECONDITION, "451 4.7.1"),
    "sender_identity_unavailable": Kind(403, Code.PERMISSION_DENIED, "550 5.7.1"),
    "permission_denied": Kind(403, Code.PERMISSION_DENIED, "550 5.7.1"),
    "account_paused": Kind(403, Code.PERMISSION_DENIED, "451 4.7.1"),
    "not_found": Kind(404, Code.NOT_FOUND),
    "idempotency_conflict": Kind(409, Code.ALREADY_EXISTS, "554 5.5.0"),
    "domain_taken": Kind(409, Code.ALREADY_EXISTS),
    "domain_locked": Kind(409, Code.FAILED_PRECONDITION),
    "already_exists": Kind(409, Code.ALREADY_EXISTS),
    "message_too_large": Kind(413, Code.RESOURCE_EXHAUSTED, "552 5.3.4"),
    "rate_limited": Kind(429, Code.RESOURCE_EXHAUSTED, "451 4.7.0"),
    "internal": Kind(500, Code.INTERNAL),
    "unavailable": Kind(503, Code.UNAVAILABLE),
}


class BadEmail(NamedTuple):
    position: int  # in its batch
    field: str
    message: str


class SendyError(Exception):
    """A refusal that a caller may see. The message names the field and the cure, and is for people only.

    Programs go by `field`, the part of the request that is at fault, and by `fault` where neither that nor the name
    says enough.
    """

    def __init__(
        self,
        name: str,
        message: str,
        retry_after_seconds: int = 0,
        *,
        fault: str = "",
        field: str = "",
        errors: Sequence[BadEmail] = (),
    ) -> None:
        super().__init__(message)
        self.kind = KINDS[name]
        self.name = name
        self.message = message
        self.fault = fault
        self.field = field
        self.errors = errors
        self.retry_after_seconds = retry_after_seconds

    def trailers(self, *, had_json_body: bool = False) -> tuple[tuple[str, str | bytes], ...]:
        """The details for gRPC callers, and the finished HTTP reply for Envoy to pass on.

        There is room for `errors` only in the one that the caller will read.
        """
        in_details, in_body = ((), self.errors) if had_json_body else (self.errors, ())
        retry = (("retry-after", str(self.retry_after_seconds)),) if self.retry_after_seconds else ()
        return (
            (_DETAILS_KEY, _fitted(self._details, in_details, _MAX_DETAILS_BYTES)),
            ("sendy-status", str(self.kind.http)),
            ("sendy-error", _fitted(self._body, in_body, _MAX_BODY_BYTES).decode()),
            *retry,
        )

    def _details(self, errors: Sequence[BadEmail]) -> bytes:
        status = status_pb2.Status(code=self.kind.grpc.value[0], message=self.message)
        metadata = {name: value for name, value in (("fault", self.fault), ("field", self.field)) if value}
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=self.name, domain="sendy", metadata=metadata))
        if errors:
            listed = error_details_pb2.BadRequest()
            for each in errors:
                path = f"emails[{each.position}].{each.field}".removesuffix(".")
                listed.field_violations.add(field=path, description=each.message)
            status.details.add().Pack(listed)
        return bytes(status.SerializeToString())

    def _body(self, errors: Sequence[BadEmail]) -> bytes:
        repeated = {"message": self.message, "type": self.name, "code": self.kind.http}  # for Resend's PHP SDK
        body = {"statusCode": self.kind.http, "name": self.name, "message": self.message, "error": repeated}
        if self.field:
            body["field"] = self.field
        if errors:
            body["errors"] = [{"index": each.position, "field": each.field, "message": each.message} for each in errors]
        return json.dumps(body).encode()


def _fitted(encode: Callable[[Sequence[BadEmail]], bytes], errors: Sequence[BadEmail], max_bytes: int) -> bytes:
    """Shortens the texts until the list fits, so that no email is left out of it."""
    for length in (600, 150, 50, 15, 4):
        shortened = [BadEmail(each.position, each.field[:length], each.message[:length]) for each in errors]
        if len(encoded := encode(shortened)) <= max_bytes:
            break
    return encoded


class BadRecord(SendyError):
    """The record itself is at fault, so trying it again cannot help. `str` gives the cause, which callers never see."""

    def __init__(self, cause: str) -> None:
        super().__init__("internal", _INTERNAL, fault="record")
        self.args = (cause,)


def invalid(message: str, *, field: str = "") -> SendyError:
    return SendyError("invalid_request", message, field=field)


def bad_field(field: str, problem: str) -> SendyError:
    """`problem` goes on from the field's name, as in "is required."."""
    return invalid(f"`{field}` {problem}", field=field)


def bad_batch(refusals: Mapping[int, SendyError]) -> SendyError:
    """One refusal for all the bad emails of a batch, which are given by position. The first gives it its name."""
    errors = [BadEmail(position, refusals[position].field, refusals[position].message) for position in sorted(refusals)]
    first, *others = errors
    message = f"emails[{first.position}]: {first.message}"
    if others:
        named = ", ".join(f"emails[{each.position}]" for each in others[:_TOLD_IN_THE_MESSAGE])
        more = f" and {len(others) - _TOLD_IN_THE_MESSAGE} more" if len(others) > _TOLD_IN_THE_MESSAGE else ""
        message += f" Also at fault: {named}{more}. See `errors`."
    return SendyError(refusals[first.position].name, message, field=first.field, errors=errors)


def not_found(what: str) -> SendyError:
    return SendyError("not_found", f"There is no such {what}.")


def unavailable(cause: str, *, fault: str = "") -> SendyError:
    return SendyError(
        "unavailable", f"{cause}. Try again shortly, with the same idempotency key if any.", 1, fault=fault
    )


def internal() -> SendyError:
    return SendyError("internal", _INTERNAL)


def from_rpc(error: grpc.aio.AioRpcError) -> SendyError:
    """The error that the other service raised, or `unavailable` if it gave no answer or would not let us in."""
    details = error.trailing_metadata().get(_DETAILS_KEY) if error.trailing_metadata() else None
    if isinstance(details, bytes):
        status = status_pb2.Status.FromString(details)
        info = error_details_pb2.ErrorInfo()
        if any(detail.Unpack(info) for detail in status.details) and info.reason in KINDS:
            fault = info.metadata.get("fault", "")
            if fault == "record":
                return BadRecord("Another service's database refused it.")
            if fault == SERVICE_TOKEN:
                return unavailable("A part of Sendy refuses this one's SENDY_SERVICE_TOKEN")
            retry_after, field = int(info.reason == "unavailable"), info.metadata.get("field", "")
            return SendyError(info.reason, status.message, retry_after, fault=fault, field=field)
    return unavailable("A part of Sendy is not answering")


def is_outage(error: BaseException) -> bool:
    """Whether to keep the work and try again. That is so of any failure not shown to be the record's own fault."""
    if isinstance(error, grpc.aio.AioRpcError):
        error = from_rpc(error)
    if isinstance(error, SendyError):
        return error.kind.http >= 500 and not isinstance(error, BadRecord)
    return True


def is_unavailable(error: BaseException) -> bool:
    """Whether this is an outage of a known kind, which no single item can have caused."""
    if isinstance(error, grpc.aio.AioRpcError):
        error = from_rpc(error)
    return isinstance(error, SendyError) and error.name == "unavailable"
