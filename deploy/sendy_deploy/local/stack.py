"""Starts Sendy's parts in order, and stops them all on a signal. `sendy dev` and `sendy up` are both this."""

import asyncio
import signal
import sys
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sendy_common.runtime.settings import split_host_port
from sendy_deploy.local import StartError
from sendy_deploy.local.home import Home
from sendy_deploy.local.kafka import HEAP, start_kafka
from sendy_deploy.local.postgres import database_url, start_postgres
from sendy_deploy.local.programs import Programs
from sendy_deploy.local.supervisor import STOP_SECONDS, Part, Supervisor
from sendy_deploy.services import SERVICES, WITH_DATABASE, variable

SENDY = (sys.executable, "-m", "sendy_cli")
REPLICATED = ("intake", "dispatcher")
BOUNCE_DOMAIN = "bounces.example.com"
# First what takes mail in, then what sends it, and only then what both report to.
STOP_ORDER = (
    ("envoy", "smtp-edge", "dispatcher", "console", "webhooks"),
    ("intake",),
    ("billing", "suppression"),
)


@dataclass
class Tuning:
    replicas: int = 1
    postgres: Mapping[str, str] = field(default_factory=dict)
    kafka: Mapping[str, str | int] = field(default_factory=dict)
    kafka_heap: Sequence[str] = HEAP
    stop_seconds: float = STOP_SECONDS
    settings_of: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # what only some parts get


def _names(service: str, replicas: int) -> list[str]:
    return [service, *(f"{service}-{n}" for n in range(2, replicas + 1) if service in REPLICATED)]


def wiring(home: Home, replicas: int = 1) -> dict[str, str]:
    """How the parts find each other, all on loopback."""
    return {
        "SENDY_KAFKA": home.address("kafka"),
        **{variable(name, "ADDRESS"): ",".join(map(home.address, _names(name, replicas))) for name in SERVICES},
        **{variable(name, "DATABASE_URL"): database_url(home, name) for name in WITH_DATABASE},
        # The console's pages, not its gRPC port, which only answers health checks.
        "SENDY_CONSOLE_ADDRESS": home.address("console-pages"),
        "SENDY_CONSOLE_LISTEN": home.address("console-pages"),
        "SENDY_CONSOLE_ADMIN_ADDRESS": home.address("console-admin-pages"),
        "SENDY_CONSOLE_ADMIN_LISTEN": home.address("console-admin-pages"),
    }


async def together(*starts: Coroutine[Any, Any, None]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for start in starts:
                group.create_task(start)
    except* StartError as errors:
        raise errors.exceptions[0] from None


class Stack:
    def __init__(self, home: Home, programs: Programs, settings: dict[str, str], tuning: Tuning) -> None:
        self.supervisor = Supervisor(home.path, tuning.stop_seconds)
        self._home = home
        self._programs = programs
        self._settings = settings
        self._tuning = tuning

    async def run(self, main: Coroutine[Any, Any, None]) -> None:
        """Stops every part once `main` ends or a signal comes."""
        work = asyncio.create_task(main)
        signals = 0

        def on_signal() -> None:
            nonlocal signals
            signals += 1
            work.cancel()
            if signals > 2:  # make passes Ctrl-C on, so one press may arrive twice
                self.supervisor.kill()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        try:
            await asyncio.wait([work])
        finally:
            self._home.env_file.unlink(missing_ok=True)
            await self.supervisor.stop(*STOP_ORDER)
        if not work.cancelled():
            work.result()

    async def start_servers(self, *, kafka: bool = True, migrate: bool = True) -> None:
        """Postgres and Kafka, unless the settings name others."""
        home, tuning = self._home, self._tuning

        async def databases() -> None:
            if self._settings["SENDY_INTAKE_DATABASE_URL"] == database_url(home, "intake"):
                await start_postgres(home, self.supervisor, self._programs.postgres_bin, tuning.postgres)
            if migrate:
                await self.supervisor.run_to_end(Part("migrate", [*SENDY, "migrate"], 0, self._settings))

        async def broker() -> None:
            if kafka and self._settings["SENDY_KAFKA"] == home.address("kafka"):
                await start_kafka(home, self.supervisor, self._programs, tuning.kafka, tuning.kafka_heap)

        await together(broker(), databases())

    async def start_services(self, services: Sequence[str] = SERVICES) -> None:
        """Envoy goes last, or it would refuse calls to a slow starter until its next try to connect."""
        parts = [self._service(each, name) for each in services for name in _names(each, self._tuning.replicas)]
        config = self._home.path / "config/envoy.yaml"
        write_config = Part("envoy", [*SENDY, "envoy-config", "--output", config], 0, self._settings_of("envoy"))
        await together(*map(self.supervisor.start, parts), self.supervisor.run_to_end(write_config))
        await self._start_envoy(config)

    def _settings_of(self, name: str) -> dict[str, str]:
        return {**self._settings, **self._tuning.settings_of.get(name, {})}

    def _service(self, service: str, name: str) -> Part:
        home = self._home
        own = {"SENDY_GRPC_LISTEN": home.address(name), "SENDY_METRICS_LISTEN": home.address(f"{name}-metrics")}
        return Part(name, [*SENDY, "serve", service], home.port(name), self._settings_of(name) | own)

    async def _start_envoy(self, config: Path) -> None:
        flags = ["--disable-hot-restart", "--concurrency", "4", "--log-level", "warn"]
        host, port = split_host_port(self._settings_of("envoy")["SENDY_ENVOY_ADMIN_LISTEN"])
        await self.supervisor.start(Part("envoy", [self._programs.envoy, "-c", config, *flags], port, host=host))
