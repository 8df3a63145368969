"""Gives each account a part of something that all of them use."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import prometheus_client

from sendy_common.errors import unavailable

REFUSED = prometheus_client.Counter("sendy_over_share", "Work refused because its account had used its quota.", ["of"])


class Quota:
    """One account can use up to half, and less while others are busy, so there is always room for the next.

    Its last request may overshoot, so that no size is shut out. A request that keeps it within `assured` always passes.
    """

    def __init__(self, name: str, total: int, assured: int) -> None:
        self._total = total
        self._assured = assured
        self._in_use: Counter[str] = Counter()
        self._used = 0
        self._refused = REFUSED.labels(name)

    def acquire(self, account_id: str, cost: int) -> None:
        """Raises `unavailable` if the account has used its quota."""
        in_use = self._in_use[account_id]
        if in_use + cost > self._assured and in_use >= self._total - self._used:
            self._refused.inc()
            raise unavailable("This account has its quota of Sendy in use" if in_use else "Sendy is overloaded")
        self._in_use[account_id] += cost
        self._used += cost

    def release(self, account_id: str, cost: int) -> None:
        self._in_use[account_id] -= cost
        self._used -= cost
        if not self._in_use[account_id]:
            del self._in_use[account_id]

    @contextmanager
    def take(self, account_id: str, cost: int) -> Iterator[None]:
        self.acquire(account_id, cost)
        try:
            yield
        finally:
            self.release(account_id, cost)


class Turns:
    """Lets each account in a few at a time, while the rest of its work waits.

    In front of a first-come queue, it keeps one account from filling that queue.
    """

    def __init__(self, at_a_time: int) -> None:
        self._at_a_time = at_a_time
        self._in_use: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, account_id: str) -> asyncio.Semaphore:
        return self._in_use.setdefault(account_id, asyncio.Semaphore(self._at_a_time))
