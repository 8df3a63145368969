"""Runs uvicorn as a guest in the process's event loop."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from sendy_common.rpc.process import GRACE_SECONDS
from sendy_common.runtime.settings import MutualTlsSettings, split_host_port

# Longer than Envoy keeps an idle connection, so that it never sends on one that is being closed.
KEEP_ALIVE_SECONDS = 3700


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.ready = asyncio.Event()
        self.stopping = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the process's

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second."""
        self.ready.set()
        await self.stopping.wait()


@asynccontextmanager
async def listening(app: ASGIApp, address: str, tls: MutualTlsSettings) -> AsyncIterator[None]:
    host, port = split_host_port(address)
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS // 3,
        ssl_certfile=tls.mtls_cert,
        ssl_keyfile=tls.mtls_key,
        ssl_ca_certs=str(tls.mtls_ca) if tls.mtls_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED,
    )
    server = _Server(config)
    async with asyncio.TaskGroup() as group:
        group.create_task(server.serve())
        await server.ready.wait()
        try:
            yield
        finally:
            server.stopping.set()
