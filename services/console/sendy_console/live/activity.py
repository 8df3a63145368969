"""Recent job events, added up for the dashboard. Memory is bounded, and a restart reads them again."""

import heapq
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from google.protobuf.timestamp_pb2 import Timestamp

from sendy.events.v1.events_pb2 import JobEvent

CHART_SECONDS = 300
TABLE_MINUTES = 60
MAX_ACCOUNTS_A_MINUTE = 2000
# Repeats follow their first copies closely: they come when intake publishes a batch again.
REMEMBERED_EVENTS = 50_000
# Waits are counted in steps that grow by this factor, so percentiles are right to about 2.5%.
WAIT_STEP = 1.05
# The shares of an account's mail at which providers begin to object.
BOUNCE_ALARM = 0.05
COMPLAINT_ALARM = 0.001


@dataclass(slots=True)
class Second:
    queued: int = 0
    accepted: int = 0
    failed: int = 0
    waits: Counter[int] = field(default_factory=Counter)  # from submission to acceptance, by step


@dataclass(slots=True)
class Reputation:
    sent: int = 0
    bounced: int = 0
    complained: int = 0

    def percent(self, count: int) -> float:
        """A bounce may be for mail sent before the hour, so there can be more of them than were sent."""
        return 100 * count / max(self.sent, count, 1)

    @property
    def risk(self) -> float:
        """The worse rate against its alarm. Some good mail is added in, so that 1 of 1 does not outrank 100 of 1000."""
        return max(self.bounced / (self.sent * BOUNCE_ALARM + 1), self.complained / (self.sent * COMPLAINT_ALARM + 1))

    @property
    def too_many_bounces(self) -> bool:
        return self.percent(self.bounced) >= 100 * BOUNCE_ALARM

    @property
    def too_many_complaints(self) -> bool:
        return self.percent(self.complained) >= 100 * COMPLAINT_ALARM


@dataclass(slots=True)
class Minute:
    errors: Counter[str] = field(default_factory=Counter)
    accounts: dict[str, Reputation] = field(default_factory=dict)

    def of(self, account_id: str) -> Reputation:
        found = self.accounts.get(account_id)
        if found is None:
            found = Reputation()
            if len(self.accounts) < MAX_ACCOUNTS_A_MINUTE:
                self.accounts[account_id] = found
        return found


class Activity:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self.start_over(clock())

    def start_over(self, since: float) -> None:
        """Forgets all. The events from `since` onwards will follow."""
        self._complete_since = since
        self._seconds: defaultdict[int, Second] = defaultdict(Second)
        self._minutes: defaultdict[int, Minute] = defaultdict(Minute)
        self._seen: set[str] = set()
        self._seen_before: set[str] = set()

    async def count(self, events: list[JobEvent]) -> None:
        now = int(self._clock())
        for event in events:
            kind = event.type
            if kind != "job.processing" and kind != "job.delivered" and self._is_new(event.id):
                self._add(kind, event, now)
        for second in [second for second in self._seconds if second < now - 2 * CHART_SECONDS]:
            del self._seconds[second]
        for minute in [minute for minute in self._minutes if minute <= now // 60 - TABLE_MINUTES]:
            del self._minutes[minute]

    def complete_since(self) -> Timestamp | None:
        """None if no event of the last hour was missed."""
        is_recent = self._complete_since > self._clock() - 60 * TABLE_MINUTES
        return Timestamp(seconds=int(self._complete_since)) if is_recent else None

    def seconds(self, step: int) -> list[list[Second]]:
        """The charted seconds in groups of `step`, oldest first. The newest are left out until their events are in."""
        end = (int(self._clock()) - 1) // step * step
        quiet = Second()
        return [
            [self._seconds.get(second, quiet) for second in range(start, start + step)]
            for start in range(end - CHART_SECONDS, end, step)
        ]

    def errors(self) -> Counter[str]:
        return sum((minute.errors for minute in self._last_hour()), Counter())

    def reputations(self) -> dict[str, Reputation]:
        totals: defaultdict[str, Reputation] = defaultdict(Reputation)
        for minute in self._last_hour():
            for account_id, part in minute.accounts.items():
                total = totals[account_id]
                total.sent += part.sent
                total.bounced += part.bounced
                total.complained += part.complained
        return totals

    def riskiest(self, count: int) -> list[tuple[str, Reputation]]:
        return heapq.nlargest(count, self.reputations().items(), key=lambda item: (item[1].risk, item[1].sent))

    def _last_hour(self) -> list[Minute]:
        return [minute for at, minute in self._minutes.items() if at > self._clock() // 60 - TABLE_MINUTES]

    def _is_new(self, event_id: str) -> bool:
        if event_id in self._seen or event_id in self._seen_before:
            return False
        if len(self._seen) >= REMEMBERED_EVENTS:
            self._seen_before, self._seen = self._seen, set()
        self._seen.add(event_id)
        return True

    def _add(self, kind: str, event: JobEvent, now: int) -> None:
        moment = event.time
        at = min(moment.seconds, now)
        if kind == "job.queued":
            self._seconds[at].queued += 1
            return
        minute = self._minutes[at // 60]
        if kind == "job.accepted":
            made, second = event.job_created_at, self._seconds[at]
            wait_ms = (moment.seconds - made.seconds) * 1e3 + (moment.nanos - made.nanos) / 1e6
            second.accepted += 1
            second.waits[round(math.log(max(wait_ms, 1), WAIT_STEP))] += 1
            minute.of(event.account_id).sent += 1
        elif kind in ("job.failed", "job.retrying"):
            self._seconds[at].failed += kind == "job.failed"
            if code := event.error.code:
                minute.errors[code] += 1
        elif kind == "job.bounced":
            reputation = minute.of(event.account_id)
            reputation.bounced += 1
            reputation.sent += event.status == "failed"  # refused at RCPT TO, so never counted as accepted
        elif kind == "job.complained":
            minute.of(event.account_id).complained += 1


def wait_seconds(seconds: Iterable[Second], share: float) -> float | None:
    """The time to acceptance that this share of the jobs kept within, or None if there were none."""
    waits: Counter[int] = Counter()
    for second in seconds:
        waits.update(second.waits)
    left = share * waits.total()
    for step in sorted(waits):
        left -= waits[step]
        if left <= 0:
            return WAIT_STEP**step / 1000
    return None
