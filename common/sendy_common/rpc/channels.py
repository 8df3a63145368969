"""gRPC channels to other services, with the service token and mutual TLS."""

import socket
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from sendy_common.fields.limits import MAX_MESSAGE_BYTES
from sendy_common.runtime import logs
from sendy_common.runtime.settings import MutualTlsSettings, ServiceSettings, split_host_port

DEFAULT_DEADLINE_SECONDS = 10
MAX_RPC_BYTES = 2 * MAX_MESSAGE_BYTES
# Every replica's certificate carries this name, whatever its address.
MUTUAL_TLS_NAME = "sendy.internal"

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_RPC_BYTES),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # The default backoff reaches two minutes, long after a restarted service is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    # Takes a frozen or silent replica out of the rotation.
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
)


class _Defaults(grpc.aio.UnaryUnaryClientInterceptor):
    """Gives every call a deadline, the request id and, unless it brings a key, the service token."""

    def __init__(self, token: str) -> None:
        self._authorization = f"Bearer {token}"

    async def intercept_unary_unary(
        self,
        continuation: Callable[[grpc.aio.ClientCallDetails, Any], Awaitable[Any]],
        client_call_details: grpc.aio.ClientCallDetails,
        request: Any,
    ) -> Any:
        call = client_call_details
        metadata = grpc.aio.Metadata(*(call.metadata or ()))
        if not metadata.get("authorization"):
            metadata.add("authorization", self._authorization)
        if request_id := logs.request_id.get():
            metadata.add("x-request-id", request_id)
        timeout = call.timeout or DEFAULT_DEADLINE_SECONDS
        details = grpc.aio.ClientCallDetails(call.method, timeout, metadata, None, call.wait_for_ready)
        return await continuation(details, request)


def open_channel(addresses: str, settings: ServiceSettings) -> grpc.aio.Channel:
    """Calls take turns among the addresses given, or among all that one name resolves to."""
    interceptors = [_Defaults(settings.service_token.get_secret_value())]
    target = _target(addresses)
    if pems := mutual_tls_pems(settings):
        options = (*_OPTIONS, ("grpc.ssl_target_name_override", MUTUAL_TLS_NAME))
        return grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(*pems), options, None, interceptors)
    return grpc.aio.insecure_channel(target, _OPTIONS, None, interceptors)


def mutual_tls_pems(settings: MutualTlsSettings) -> tuple[bytes, bytes, bytes] | None:
    """The CA, the key and the certificate."""
    if settings.mtls_ca and settings.mtls_key and settings.mtls_cert:
        return settings.mtls_ca.read_bytes(), settings.mtls_key.read_bytes(), settings.mtls_cert.read_bytes()
    return None


def _target(addresses: str) -> str:
    if "," not in addresses:
        return f"dns:///{addresses}"
    replicas = map(split_host_port, addresses.split(","))
    return "ipv4:" + ",".join(f"{socket.gethostbyname(host)}:{port}" for host, port in replicas)
