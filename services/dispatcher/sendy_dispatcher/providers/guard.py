"""Backs off from an account while a provider refuses all its mail, which spares the provider and the jobs' attempts.

It never opens the circuit. So no account's mail can make another's wait.
"""

import time

from cachetools import TTLCache
from prometheus_client import Counter, Gauge

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.runtime.logs import log

EMAILS_TO_BACK_OFF = 3  # refused with no acceptance between them. One email counts once, whatever its recipients.
# Longer than the longest gap between two attempts, so that a quiet spell does not wipe the count.
REMEMBER_SECONDS = 8 * 3600
MAX_ACCOUNTS = 20_000
# A provider that has refused nothing for this many probe periods no longer shows as refusing.
REFUSING_PERIODS = 60

REFUSING = Gauge("sendy_provider_refusing", "1 while a provider refuses every message.", ["provider"])
ACCOUNTS_HELD = Counter("sendy_accounts_held", "Times that an account's mail began to wait for probes.", ["provider"])


class RefusalGuard:
    def __init__(self, name: str, probe_every_seconds: float) -> None:
        self._name = name
        self._probe_every_seconds = probe_every_seconds
        self._of_all: set[str] = set()
        self._refusing_until = 0.0
        self._of_account: TTLCache[str, set[str]] = TTLCache(MAX_ACCOUNTS, REMEMBER_SECONDS, time.monotonic)
        self._probe_at: TTLCache[str, float] = TTLCache(MAX_ACCOUNTS, REMEMBER_SECONDS, time.monotonic)
        self._accounts_held = ACCOUNTS_HELD.labels(name)
        REFUSING.labels(name).set_function(lambda: self.refuses_all)

    @property
    def refuses_all(self) -> bool:
        return len(self._of_all) == EMAILS_TO_BACK_OFF and time.monotonic() < self._refusing_until

    def backs_off(self, account_id: str) -> bool:
        return account_id in self._probe_at

    def would_admit(self, account_id: str) -> bool:
        return time.monotonic() >= self._probe_at.get(account_id, 0)

    def admit(self, account_id: str) -> bool:
        """True if the send is a probe."""
        if self.backs_off(account_id):
            self._probe_at[account_id] = time.monotonic() + self._probe_every_seconds
        return self.backs_off(account_id)

    def record_acceptance(self, account_id: str, *, was_probe: bool) -> bool:
        """True if that ends a spell of refusals. Mail that was already on its way when a limit struck does not."""
        ends_spell = was_probe or len(self._of_all) == EMAILS_TO_BACK_OFF
        self._of_all.clear()
        if was_probe or not self.backs_off(account_id):
            self._of_account.pop(account_id, None)
            self._probe_at.pop(account_id, None)
        return ends_spell

    def record_no_verdict(self, account_id: str) -> None:
        if self.backs_off(account_id):
            self._probe_at[account_id] = 0

    def record_refusal(self, job: pb.LeasedJob, *, for_good: bool) -> bool:
        """True if the account now gets only probes, until one is accepted."""
        if for_good:
            _count(self._of_all, job.email_id)
            self._refusing_until = time.monotonic() + REFUSING_PERIODS * self._probe_every_seconds
        refused = self._of_account[job.account_id] = self._of_account.get(job.account_id, set())
        _count(refused, job.email_id)
        if len(refused) < EMAILS_TO_BACK_OFF:
            return False
        if not self.backs_off(job.account_id):
            self._accounts_held.inc()
            log.warning("account held", provider=self._name, account_id=job.account_id)
        self._probe_at[job.account_id] = time.monotonic() + self._probe_every_seconds
        return True


def _count(emails: set[str], email_id: str) -> None:
    if len(emails) < EMAILS_TO_BACK_OFF:
        emails.add(email_id)
