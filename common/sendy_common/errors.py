"""The error table, and how an error crosses gRPC."""

import json
from typing import NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2

Code = grpc.StatusCode
_DETAILS_KEY = "grpc-status-details-bin"
_INTERNAL = "Sendy met an unexpected fault, which is in its log. Try again."
SERVICE_TOKEN = "service token"  # the `fault` when it is refused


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


class SendyError(Exception):
    """A refusal that a caller may see. The message names the field and the cure, and is for people only.

    `fault` tells programs what was at fault, where the name does not.
    """

    def __init__(self, name: str, message: str, retry_after_seconds: int = 0, *, fault: str = "") -> None:
        super().__init__(message)
        self.kind = KINDS[name]
        self.name = name
        self.message = message
        self.fault = fault
        self.retry_after_seconds = retry_after_seconds

    def trailers(self) -> tuple[tuple[str, str | bytes], ...]:
        """`ErrorInfo` for gRPC callers, and the finished HTTP reply for Envoy to pass on."""
        status = status_pb2.Status(code=self.kind.grpc.value[0], message=self.message)
        metadata = {"fault": self.fault} if self.fault else None
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=self.name, domain="sendy", metadata=metadata))
        repeated = {"message": self.message, "type": self.name, "code": self.kind.http}  # for Resend's PHP SDK
        body = {"statusCode": self.kind.http, "name": self.name, "message": self.message, "error": repeated}
        retry = (("retry-after", str(self.retry_after_seconds)),) if self.retry_after_seconds else ()
        return (
            (_DETAILS_KEY, status.SerializeToString()),
            ("sendy-status", str(self.kind.http)),
            ("sendy-error", json.dumps(body)),
            *retry,
        )


class BadRecord(SendyError):
    """The record itself is at fault, so trying it again cannot help. `str` gives the cause, which callers never see."""

    def __init__(self, cause: str) -> None:
        super().__init__("internal", _INTERNAL, fault="record")
        self.args = (cause,)


def invalid(message: str) -> SendyError:
    return SendyError("invalid_request", message)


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
            return SendyError(info.reason, status.message, int(info.reason == "unavailable"), fault=fault)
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
