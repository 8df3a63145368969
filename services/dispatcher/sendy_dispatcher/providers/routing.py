"""Chooses a provider for each message, and keeps each within its rate and concurrency."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence

from prometheus_client import Gauge

from sendy_common.logs import log
from sendy_dispatcher.providers.base import Outcome, Outgoing, Provider
from sendy_dispatcher.providers.urls import ProviderUrl

FAULTS_TO_OPEN = 5  # in a row

CIRCUIT_OPEN = Gauge("sendy_provider_circuit_open", "1 while a provider gets only probes.", ["provider"])


class Circuit:
    """Open, it lets one probe through at a time, so that an outage does not use up every job's attempts."""

    def __init__(self, name: str, probe_every_seconds: float) -> None:
        self._name = name
        self._probe_every_seconds = probe_every_seconds
        self._faults = 0
        self._probe_at = 0.0
        self._gauge = CIRCUIT_OPEN.labels(name)

    @property
    def closed(self) -> bool:
        return self._faults < FAULTS_TO_OPEN

    @property
    def probe_due(self) -> bool:
        return time.monotonic() >= self._probe_at

    def admit(self) -> bool:
        if self.closed:
            return True
        due = self.probe_due
        if due:
            self._probe_at = math.inf  # until this probe is recorded
        return due

    def record(self, fault: bool) -> None:
        was_closed = self.closed
        self._faults = self._faults + 1 if fault else 0
        self._probe_at = time.monotonic() + self._probe_every_seconds
        if self.closed != was_closed:
            self._gauge.set(was_closed)
            log.warning("circuit opened" if was_closed else "circuit closed", provider=self._name)


class Route:
    def __init__(self, url: ProviderUrl, provider: Provider, probe_every_seconds: float) -> None:
        self.url = url
        self.name = url.name
        self.provider = provider
        self.circuit = Circuit(self.name, probe_every_seconds)
        self._slots = asyncio.Semaphore(url.concurrency)
        self._next_start = 0.0

    async def send(self, message: Outgoing, may_start: Callable[[], bool]) -> Outcome | None:
        """None if nothing was tried."""
        if not self.circuit.closed and not self.circuit.probe_due:
            return None
        async with self._slots:
            await self._pace()
            if not may_start() or not self.circuit.admit():
                return None
            fault = False
            try:
                outcome = await self.provider.send(message)
                fault = outcome.provider_fault
                return outcome
            finally:
                self.circuit.record(fault)

    async def _pace(self) -> None:
        if self.url.rate:
            now = time.monotonic()
            start = max(now, self._next_start)
            self._next_start = start + 1 / self.url.rate
            await asyncio.sleep(start - now)


class Router:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes

    def capacity(self, ahead: int) -> int:
        """How many jobs are worth holding: those that can start now, and `ahead` more that soon will."""
        for route in self._routes:
            if route.circuit.closed:
                url = route.url
                return min(url.concurrency + ahead, math.ceil(url.rate)) if url.rate else url.concurrency + ahead
        return int(any(route.circuit.probe_due for route in self._routes))

    async def send(self, message: Outgoing, may_start: Callable[[], bool]) -> tuple[str, Outcome] | None:
        """The last provider tried with its outcome, or None if none was."""
        last = None
        for route in self._routes:
            if outcome := await route.send(message, may_start):
                last = (route.name, outcome)
                if not outcome.try_next:
                    break
        return last
