"""Tells a refusal of one message from a refusal of all mail, with no list of phrases: the second kind repeats.

It backs off from accounts one by one, and never opens the circuit. So no account's mail can make another's wait.
"""

import re
import time
from itertools import islice

from cachetools import LRUCache, TTLCache
from prometheus_client import Counter, Gauge

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.runtime.logs import log
from sendy_dispatcher.providers.base import About, Outcome
from sendy_dispatcher.providers.trouble import without_echoes

ALIKE_TO_BACK_OFF = 3
# Longer than the longest gap between two attempts, so that a quiet spell does not wipe the evidence.
REMEMBER_SECONDS = 8 * 3600
MAX_ACCOUNTS = 20_000
MAX_WORDINGS = 16
WORDS_COMPARED = 6

REFUSING = Gauge("sendy_provider_refusing", "1 while a provider refuses every message alike.", ["provider"])
ACCOUNTS_HELD = Counter("sendy_accounts_held", "Times that an account's mail began to wait for probes.", ["provider"])

# Codes and plain words. Ids and times differ from one reply to the next.
_STEADY_WORD = re.compile(r"[245]\d\d|[245]\.\d+\.\d+|[A-Za-z][a-z']*")


class _Run:
    """The refusals since the last acceptance: for each wording, whom it was given to."""

    def __init__(self) -> None:
        self._refused: LRUCache[str, set[str]] = LRUCache(MAX_WORDINGS)

    def add(self, wording: str, whom: str) -> None:
        if not self.repeats(wording):
            self._refused.setdefault(wording, set()).add(whom)

    def repeats(self, wording: str) -> bool:
        return len(self._refused.get(wording, ())) >= ALIKE_TO_BACK_OFF


class RefusalGuard:
    def __init__(self, name: str, probe_every_seconds: float) -> None:
        self.refuses_all = False
        self._name = name
        self._probe_every_seconds = probe_every_seconds
        self._of_all: _Run | None = None
        self._of_account: TTLCache[str, _Run] = TTLCache(MAX_ACCOUNTS, REMEMBER_SECONDS, time.monotonic)
        self._probe_at: TTLCache[str, float] = TTLCache(MAX_ACCOUNTS, REMEMBER_SECONDS, time.monotonic)
        self._gauge = REFUSING.labels(name)
        self._accounts_held = ACCOUNTS_HELD.labels(name)

    def backs_off(self, account_id: str) -> bool:
        return account_id in self._probe_at

    def would_admit(self, account_id: str) -> bool:
        return time.monotonic() >= self._probe_at.get(account_id, 0)

    def admit(self, account_id: str) -> None:
        if self.backs_off(account_id):
            self._probe_at[account_id] = time.monotonic() + self._probe_every_seconds

    def record_acceptance(self, account_id: str) -> None:
        self._of_all = None
        self._of_account.pop(account_id, None)
        self._probe_at.pop(account_id, None)
        if self.refuses_all:
            self._set_refusing(False)

    def record_no_verdict(self, account_id: str) -> None:
        if self.backs_off(account_id):
            self._probe_at[account_id] = 0

    def record_refusal(self, job: pb.LeasedJob, outcome: Outcome) -> None:
        """One email counts once, whatever its recipients. One account may well send many with the same bad content,
        so words about content must come to several accounts."""
        wording = _wording(outcome, job)
        if outcome.about is About.UNCLEAR:
            run = self._of_account[job.account_id] = self._of_account.get(job.account_id) or _Run()
            run.add(wording, job.email_id)
        if outcome.verdict == pb.VERDICT_FAILED:
            self._of_all = self._of_all or _Run()
            self._of_all.add(wording, job.email_id if outcome.about is About.UNCLEAR else job.account_id)
            if self._of_all.repeats(wording) and not self.refuses_all:
                self._set_refusing(True)

    def back_off_if_repeated(self, job: pb.LeasedJob, outcome: Outcome) -> bool:
        """True if the refusal is not about this message. The account then gets only probes until one is accepted."""
        wording = _wording(outcome, job)
        if not any(run and run.repeats(wording) for run in (self._of_all, self._of_account.get(job.account_id))):
            return False
        if not self.backs_off(job.account_id):
            self._accounts_held.inc()
            log.warning("account held", provider=self._name, account_id=job.account_id, reply=wording)
        self._probe_at[job.account_id] = time.monotonic() + self._probe_every_seconds
        return True

    def _set_refusing(self, refusing: bool) -> None:
        self.refuses_all = refusing
        self._gauge.set(refusing)
        log.warning("provider refuses every message" if refusing else "provider accepts again", provider=self._name)


def _wording(outcome: Outcome, job: pb.LeasedJob) -> str:
    words = (word.strip(".,:;!") for word in without_echoes(outcome.reply, job.recipient).split())
    return " ".join(islice(filter(_STEADY_WORD.fullmatch, words), WORDS_COMPARED))
