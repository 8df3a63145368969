"""The life of a service's process: settings, start, serving, and a clean stop on SIGTERM."""

import asyncio
import ctypes
import gc
import platform
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import grpc
import prometheus_client
import uvloop
from google.protobuf.descriptor import FileDescriptor
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sendy.intake.v1.internal_people_pb2_grpc import AuditWritingServiceStub, SignInServiceStub
from sendy_common.rpc import api
from sendy_common.rpc.auditing import Auditor, Writer
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.channels import MAX_RPC_BYTES, mutual_tls_pems, open_channel
from sendy_common.rpc.serving import Guard, add_service
from sendy_common.runtime import logs, open_files
from sendy_common.runtime.chores import Chore
from sendy_common.runtime.logs import log
from sendy_common.runtime.settings import IntakeAddress, ServiceSettings, load, refuse, split_host_port

if TYPE_CHECKING:
    from sendy.servicers import Servicers

Settings = TypeVar("Settings", bound=ServiceSettings)

GRACE_SECONDS = 15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_RPC_BYTES),
    ("grpc.max_metadata_size", 32 * 1024),  # above what Envoy lets in; by default, over 8 KB fails at random
    ("grpc.so_reuseport", 0),
    ("grpc.http2.max_ping_strikes", 0),  # callers ping often, to find out that we are gone
    # Callers look a name up again only when a connection ends, so this is how they find new replicas.
    ("grpc.max_connection_age_ms", 300_000),
)


class Process:
    """What a service's `start` wires itself to. Things stop in the reverse of the order given."""

    def __init__(self, settings: ServiceSettings, exits: AsyncExitStack) -> None:
        self.exits = exits
        self.guard = Guard(
            settings.service_token,
            getattr(settings, "admin_key", None),
            service_token_old=settings.service_token_old,
            admin_key_old=getattr(settings, "admin_key_old", ()),
        )
        self.stopping = asyncio.Event()
        self.has_failed = False
        self._settings = settings
        self._server = grpc.aio.server(options=_SERVER_OPTIONS)
        if isinstance(settings, IntakeAddress):
            intake = self.channel(settings.intake_address)
            self.guard.operators = KeyCache.of_operators(SignInServiceStub(intake))
            self.audit_to(Writer.through(AuditWritingServiceStub(intake)))

    def audit_to(self, writer: Writer) -> None:
        self.guard.auditor = Auditor(writer)
        self.background(self.guard.auditor.report_refusals())

    def channel(self, addresses: str) -> grpc.aio.Channel:
        channel = open_channel(addresses, self._settings)
        self.exits.push_async_callback(channel.close, None)
        return channel

    def serve(self, file: FileDescriptor, **servicers: "Unpack[Servicers]") -> None:
        """Serves the services of a proto file, each given under its name. mypy checks it against its proto."""
        for name, servicer in servicers.items():
            add_service(self._server, file.services_by_name[name], servicer, self.guard)

    def chore(self, name: str, run_once: Callable[[], Awaitable[bool | None]], every_seconds: float) -> Chore:
        chore = Chore(name, run_once, every_seconds)
        self.background(chore.run())
        self.exits.callback(chore.stop)
        return chore

    def background(self, work: Coroutine[Any, Any, None]) -> None:
        """If the work fails, the process stops, for its supervisor to start it again."""
        task = asyncio.create_task(work)

        def stop_if_failed(_: object) -> None:
            if task.cancelled() or task.exception():
                log.error("background work ended unasked", exc_info=None if task.cancelled() else task.exception())
                self.has_failed = True
                self.stopping.set()

        task.add_done_callback(stop_if_failed)

        async def cancel() -> None:
            task.remove_done_callback(stop_if_failed)
            task.cancel()
            await asyncio.wait([task], timeout=GRACE_SECONDS)

        self.exits.push_async_callback(cancel)

    async def listen(self) -> None:
        # The port opens last, so a health check that passes means that all else has started.
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), self._server)
        public = [service.full_name for service in api.services(*api.PUBLIC)]
        reflection.enable_server_reflection(public, self._server)
        if pems := mutual_tls_pems(self._settings):
            ca, key, cert = pems
            credentials = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)
            self._server.add_secure_port(self._settings.grpc_listen, credentials)
        else:
            self._server.add_insecure_port(self._settings.grpc_listen)
        await self._server.start()
        self.exits.push_async_callback(self._server.stop, GRACE_SECONDS)


def _check_listeners(settings: ServiceSettings) -> None:
    """Tries each port first, since the servers' own errors would not name the setting."""
    for name, address in settings:
        if name.endswith("_listen") and address:
            host, port = split_host_port(address)
            try:
                socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
            except OSError as error:
                refuse(f"SENDY_{name.upper()}: cannot listen there: {error.strerror}")


def run(name: str, kind: type[Settings], start: Callable[[Process, Settings], Awaitable[None]]) -> None:
    settings = load(kind)
    _check_listeners(settings)
    logs.configure(name, settings.log_level)

    async def main() -> bool:
        if settings.metrics_listen:
            host, port = split_host_port(settings.metrics_listen)
            prometheus_client.start_http_server(port, host)
        async with AsyncExitStack() as exits:
            process = Process(settings, exits)
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, process.stopping.set)
            await start(process, settings)
            await process.listen()
            # Start-up objects are never freed, and reference counting frees most others, so collect garbage rarely.
            gc.freeze()
            gc.set_threshold(10_000)
            log.info("started")
            await process.stopping.wait()
            log.info("stopping")
        return process.has_failed

    # The event loop waits this long for the interpreter each time, while a thread works on a large message.
    sys.setswitchinterval(0.001)
    _give_back_large_blocks()
    open_files.raise_limit()
    if uvloop.run(main()):
        sys.exit(1)


def _give_back_large_blocks() -> None:
    """Left alone, glibc keeps freed blocks of up to 32 MB in each thread's heap, so a message's copies add up."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2 * 1024 * 1024)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * 1024 * 1024)
