"""Counts failed logins by client address, so that guessing can be slowed.

A client is never shut out, since a whole office may share its address.
"""

from cachetools import TTLCache

FREE_FAILURES = 5
KEPT_SECONDS = 60


class FailedLogins:
    def __init__(self) -> None:
        self._counts: TTLCache[str, int] = TTLCache(10_000, KEPT_SECONDS)

    def add(self, client: str) -> None:
        self._counts[client] = self._counts.get(client, 0) + 1

    def excess(self, client: str) -> int:
        """By how many another failure would pass the free ones."""
        return max(0, self._counts.get(client, 0) + 1 - FREE_FAILURES)
