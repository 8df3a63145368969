"""Serves a proto service from a plain object, behind the guard that its proto names.

The rpc `SendEmail` is served by `async def send_email(self, request, caller)`. It raises `SendyError`
to refuse. An HTTP request with a body arrives as `SendEmailJson`, and is read into the same request. A streaming
rpc `SubmitMimeStream` is served by `submit_mime`, one request after another.
"""

import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from prometheus_client import Counter, Histogram
from pydantic import SecretStr

from sendy.common.v1 import options_pb2
from sendy.intake.v1.internal_pb2 import KeyOwner
from sendy_common.errors import SERVICE_TOKEN, SendyError, bad_field, from_rpc, internal, invalid, is_outage
from sendy_common.fields import quoted
from sendy_common.rpc import api
from sendy_common.rpc.audit_entries import Describer
from sendy_common.rpc.auditing import Auditor
from sendy_common.rpc.auth import OPERATOR_PREFIX, Caller, KeyCache, require_secret
from sendy_common.rpc.call_quotas import CallQuotas
from sendy_common.rpc.json_body.requests import read_request
from sendy_common.runtime import logs
from sendy_common.runtime.logs import log

RPC_SECONDS = Histogram(
    "sendy_rpc_seconds", "Time to answer a call.", ["method"], buckets=(0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
)
RPC_ERRORS = Counter("sendy_rpc_errors", "Calls that were refused or failed.", ["method", "name"])


# With no `@`, since it goes into the log, and an erasure cannot take an address out of that.
_REQUEST_ID = re.compile(r"[!-?A-~]{1,64}")
_NO_KEY = KeyOwner()

Context = grpc.aio.ServicerContext[bytes, bytes]
Handler = Callable[[object, Context], Awaitable[bytes]]
Parser = Callable[[bytes, Caller], Awaitable[tuple[Message, Caller]]]


@dataclass
class Guard:
    """What a process checks callers against. A credential that it lacks lets nobody in."""

    service_token: SecretStr
    admin_key: SecretStr | None = None
    keys: KeyCache | None = None
    quotas: CallQuotas = field(default_factory=CallQuotas)
    service_token_old: Sequence[SecretStr] = ()
    admin_key_old: Sequence[SecretStr] = ()
    operators: KeyCache | None = None
    auditor: Auditor | None = None

    async def admit(self, audience: int, scopes: Sequence[str], bearer: str, headers: Mapping[str, str]) -> KeyOwner:
        """Returns whom the caller's key stands for, which is blank for SENDY_ADMIN_KEY and for a service."""
        if audience == options_pb2.AUDIENCE_ACCOUNT and self.keys:
            owner = await self.keys.owner(bearer)
            if owner.scope not in scopes:
                enough = " or ".join(f"`{scope}`" for scope in scopes)
                raise SendyError(
                    "permission_denied", f"This key has scope `{owner.scope}`. Use a key of scope {enough}."
                )
            return owner
        if audience == options_pb2.AUDIENCE_OPERATOR:
            try:
                return await self._admit_operator(bearer)
            except Exception as error:
                if bearer and self.auditor and not is_outage(error):
                    self.auditor.refuse("admin-api", headers)
                raise
        if audience != options_pb2.AUDIENCE_ANYONE:
            require_secret(bearer, self.service_token, self.service_token_old, SERVICE_TOKEN)
        return _NO_KEY

    async def _admit_operator(self, bearer: str) -> KeyOwner:
        try:
            require_secret(bearer, self.admin_key, self.admin_key_old, "admin key")
        except SendyError:
            if self.operators and bearer.startswith(OPERATOR_PREFIX):
                return await self.operators.owner(bearer)
            raise
        return _NO_KEY


def add_service(server: grpc.aio.Server, service: ServiceDescriptor, servicer: object, guard: Guard) -> None:
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    for declared in service.methods:
        method = (
            service.methods_by_name[declared.name.removesuffix("Stream")] if declared.client_streaming else declared
        )
        implementation = getattr(servicer, re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower())
        if declared.client_streaming:
            handle = _handler(method, implementation, guard, from_json=False)
            handlers[declared.name] = grpc.stream_stream_rpc_method_handler(partial(_handle_each, handle))
            continue
        for name in api.wire_names(method):
            handle = _handler(method, implementation, guard, from_json=name != method.name)
            if api.submits(method):
                handlers[name] = grpc.stream_unary_rpc_method_handler(partial(_handle_one, handle))
            else:
                handlers[name] = grpc.unary_unary_rpc_method_handler(handle)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])


def as_refusal(error: Exception) -> SendyError:
    """What the caller is told. The text of an unexpected error goes only to the log."""
    if isinstance(error, SendyError):
        return error
    if isinstance(error, grpc.aio.AioRpcError):
        return from_rpc(error)
    log.error("unexpected error", exc_info=error)
    return internal()


def _handler(
    method: MethodDescriptor,
    implementation: Callable[[Any, Caller], Awaitable[Message]],
    guard: Guard,
    *,
    from_json: bool,
) -> Handler:
    parse = _parser(method, from_json=from_json)
    audience = api.audience(method.containing_service)
    scopes, submits = api.scopes(method), api.submits(method)
    seconds = RPC_SECONDS.labels(method.name)
    describer = Describer(method) if api.is_audited(method) else None

    def answer(key: KeyOwner, request: Message, caller: Caller) -> Awaitable[Message]:
        if describer is None:
            return implementation(request, caller)
        assert guard.auditor, "a process that serves such a method must write the audit log"
        return guard.auditor.run(describer, request, key, caller.headers, partial(implementation, request, caller))

    async def handle(raw: object, context: Context) -> bytes:
        started = time.perf_counter()
        try:
            if not isinstance(raw, bytes):
                raise invalid("The call has no request.")
            bearer, idempotency_keys, headers = _read_metadata(context)
            key = await guard.admit(audience, scopes, bearer, headers)
            key_id = key.key_id if key.account_id else ""
            caller = Caller(key.account_id, idempotency_keys, len(raw), headers, key_id, tuple(key.domains))
            async with guard.quotas.of(caller.account_id, len(raw), submits=submits):
                answering = answer(key, *await parse(raw, caller))
                raw = b""  # it can be 40 MB
                return (await answering).SerializeToString()
        except Exception as error:
            refusal = as_refusal(error)
            RPC_ERRORS.labels(method.name, refusal.name).inc()
            code, message, trailers = refusal.kind.grpc, refusal.message, refusal.trailers(had_json_body=from_json)
        finally:
            seconds.observe(time.perf_counter() - started)
        # gRPC keeps this frame alive until the next garbage collection, and a request can be 40 MB.
        del raw, refusal
        return await context.abort(code, message, trailers)

    return handle


async def _handle_one(handle: Handler, _: object, context: Context) -> bytes:
    """gRPC keeps a unary request's bytes until the reply. A stream of one is the same on the wire, and lets them go."""
    return await handle(await context.read(), context)


async def _handle_each(handle: Handler, _: object, context: Context) -> None:
    while isinstance(raw := await context.read(), bytes):
        await context.write(await handle(raw, context))


def _read_metadata(context: Context) -> tuple[str, tuple[str, ...], dict[str, str]]:
    bearer = ""
    idempotency_keys: tuple[str, ...] = ()
    metadata: Any = context.invocation_metadata() or ()
    for name, value in metadata:
        if name == "authorization" and value[:7].lower() == "bearer ":
            bearer = value[7:].strip()
        elif name == "idempotency-key":
            idempotency_keys += (value,)
        elif name == "x-request-id" and _REQUEST_ID.fullmatch(value):
            logs.request_id.set(value)
    return bearer, idempotency_keys, dict(metadata)


def _parser(method: MethodDescriptor, *, from_json: bool) -> Parser:
    request_class = GetMessageClass(method.input_type)
    choices = {each.name: values for each in method.input_type.fields if (values := api.allowed_values(each))}

    async def parse(raw: bytes, caller: Caller) -> tuple[Message, Caller]:
        if "sendy-unread-body" in caller.headers:
            raise invalid("This route takes no body. Give its parameters in the URL's query.")
        try:
            if from_json:
                request, faults = await read_request(method, raw, caller.account_id)
                if faults:
                    caller = caller._replace(faults=faults)
            else:
                request = request_class.FromString(raw)
        except DecodeError:
            raise invalid("The request cannot be read. All text in it, and in its URL, must be UTF-8.") from None
        for name, values in choices.items():
            if (value := getattr(request, name)) and value not in values:
                raise bad_field(name, f"must be one of {', '.join(values)}, not {quoted(value)}.")
        return request, caller

    return parse
