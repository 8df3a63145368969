"""The circuit breaker of one provider."""

import time

from prometheus_client import Gauge

from sendy_common.runtime.logs import log

FAULTS_TO_OPEN = 5  # with no acceptance between them
# How many probe periods must pass with no mail to try, before a login alone closes the circuit. It doubles each time
# that the provider then refuses again.
FEWEST_IDLE_PERIODS, MOST_IDLE_PERIODS = 2, 128
FEWEST_IDLE_SECONDS = 10  # however short a period is, so that the operator can see the state

CIRCUIT_OPEN = Gauge("sendy_provider_circuit_open", "1 while a provider gets only probes.", ["provider"])


class Circuit:
    """Open, it keeps mail back, so that an outage does not use up every job's attempts.

    A provider that cannot be reached is probed by logging in. That would not show the end of a quota, so one that
    refuses mail gets one message each period, for as long as there is any."""

    def __init__(self, name: str, probe_every_seconds: float) -> None:
        self._name = name
        self._probe_every_seconds = probe_every_seconds
        self._faults = 0
        self._unreachable = False
        self._opened_at = self._probe_at = 0.0
        self._tried_at = self._worked_at = time.monotonic()
        self._idle_periods = FEWEST_IDLE_PERIODS
        self._gauge = CIRCUIT_OPEN.labels(name)

    @property
    def closed(self) -> bool:
        return self._faults < FAULTS_TO_OPEN

    @property
    def worked_just_now(self) -> bool:
        return time.monotonic() - self._worked_at < self._probe_every_seconds

    @property
    def would_admit(self) -> bool:
        return self.closed or (not self._unreachable and time.monotonic() >= self._probe_at)

    @property
    def wants_login(self) -> bool:
        idle_seconds = time.monotonic() - self._tried_at
        if self._unreachable:
            return idle_seconds >= self._probe_every_seconds
        long_enough = max(self._idle_periods * self._probe_every_seconds, FEWEST_IDLE_SECONDS)
        return not self.closed and idle_seconds >= long_enough

    def admit(self) -> None:
        """The next probe does not wait for this one to end, since a relay may hang on its recipient."""
        if not self.closed:
            self._note_try()

    def record_acceptance(self, started_at: float) -> bool:
        """True if that shows the provider to be back. Mail that was on its way when a limit struck does not."""
        self._worked_at = time.monotonic()
        if not self.closed and not self._unreachable and started_at <= self._opened_at:
            return False
        is_back = self._unreachable or not self.closed
        self._idle_periods = FEWEST_IDLE_PERIODS
        self._close(0)
        return is_back

    def record_login(self, *, succeeded: bool) -> None:
        self._note_try()
        if succeeded:
            self._worked_at = time.monotonic()
            if not self._unreachable:
                self._idle_periods = min(2 * self._idle_periods, MOST_IDLE_PERIODS)
            self._close(min(self._faults, FAULTS_TO_OPEN - 1))  # on trial, until it takes a message

    def record_fault(self, *, unreachable: bool) -> None:
        self._faults += 1
        self._unreachable = unreachable
        self._note_try()
        if self._faults == FAULTS_TO_OPEN:
            self._opened_at = time.monotonic()
            self._gauge.set(1)
            log.warning("circuit opened", provider=self._name)

    def record_no_verdict(self) -> None:
        """A reply about one message says nothing of the provider, so the next probe may go at once."""
        self._probe_at = 0.0

    def _note_try(self) -> None:
        self._tried_at = time.monotonic()
        self._probe_at = self._tried_at + self._probe_every_seconds

    def _close(self, faults: int) -> None:
        if not self.closed:
            self._gauge.set(0)
            log.warning("circuit closed", provider=self._name)
        self._faults, self._unreachable = faults, False
