"""Whose job goes next: transactional mail before bulk, then each account in turn, then each of its streams in turn.

Intake deals out a lease in this order. A dispatcher leases ahead, so it keeps the order among the jobs that wait there.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")

# Of the capacity, while transactional mail could use all of it.
BULK_FRACTION = 0.1


def bulk_turns() -> Iterator[bool]:
    """True one time in ten. Exactly every tenth would fall in step with ten accounts, and always go to the same one,
    so the turns are spaced by the golden ratio."""
    return (turn * (5**0.5 - 1) / 2 % 1 < BULK_FRACTION for turn in itertools.count(1))


class FairQueue(Generic[Item]):
    def __init__(self, turns: Iterator[bool] | None = None) -> None:
        """Short-lived queues pass on one `bulk_turns()`, or each would end before bulk's first turn."""
        self._bulk_turns = turns or bulk_turns()
        # By whether it is bulk, then by account, then by stream. Each dict is in the order of its turns.
        self._waiting: dict[bool, dict[str, dict[str, deque[Item]]]] = {False: {}, True: {}}

    def add(self, item: Item, account_id: str, stream: str, *, bulk: bool) -> None:
        self._waiting[bulk].setdefault(account_id, {}).setdefault(stream, deque()).append(item)

    def pop(self) -> Item | None:
        transactional, bulk = self._waiting[False], self._waiting[True]
        accounts = bulk if not transactional or (bulk and next(self._bulk_turns)) else transactional
        if not accounts:
            return None
        streams = accounts.pop(account_id := next(iter(accounts)))
        items = streams.pop(stream := next(iter(streams)))
        item = items.popleft()
        if items:
            streams[stream] = items
        if streams:
            accounts[account_id] = streams
        return item
