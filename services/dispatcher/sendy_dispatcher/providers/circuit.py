"""The circuit breaker of one provider."""

import time

from prometheus_client import Gauge

from sendy_common.runtime.logs import log

FAULTS_TO_OPEN = 5  # with no acceptance between them

CIRCUIT_OPEN = Gauge("sendy_provider_circuit_open", "1 while a provider gets only probes.", ["provider"])


class Circuit:
    """Open, it lets one probe through each period, so that an outage does not use up every job's attempts."""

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
    def would_admit(self) -> bool:
        return self.closed or time.monotonic() >= self._probe_at

    def admit(self) -> None:
        """The next probe does not wait for this one to end, since a relay may hang on its recipient."""
        if not self.closed:
            self._probe_at = time.monotonic() + self._probe_every_seconds

    def record_success(self) -> None:
        if not self.closed:
            self._gauge.set(0)
            log.warning("circuit closed", provider=self._name)
        self._faults = 0

    def record_fault(self) -> None:
        self._faults += 1
        self._probe_at = time.monotonic() + self._probe_every_seconds
        if self._faults == FAULTS_TO_OPEN:
            self._gauge.set(1)
            log.warning("circuit opened", provider=self._name)

    def record_no_verdict(self) -> None:
        """A reply about one message says nothing of the provider, so the next probe may go at once."""
        self._probe_at = 0.0
