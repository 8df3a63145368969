"""Puts transactional jobs before bulk ones among those that wait for a provider.

Intake leases in that order too, but a dispatcher holds jobs ahead, and a slow provider takes long over them.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Collection

from sendy_common.fields.streams import BULK_SHARE


class Precedence:
    def __init__(self) -> None:
        self._bulk_turns = itertools.cycle([False] * (round(1 / BULK_SHARE) - 1) + [True])

    def is_bulks_turn(self, waiting: Collection[bool]) -> bool:
        """`waiting` has True if a bulk job could go, and False if a transactional one could."""
        return next(self._bulk_turns) if len(waiting) > 1 else True in waiting


class Pace:
    """Spaces out the starts of sends. Each job books a start, which goes to whichever job is first by then."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._next_start = 0.0
        self._waiting: dict[bool, deque[asyncio.Future[None]]] = {False: deque(), True: deque()}
        self._precedence = Precedence()

    async def wait(self, bulk: bool) -> None:
        loop, now = asyncio.get_running_loop(), time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + 1 / self._per_second
        turn = loop.create_future()
        self._waiting[bulk].append(turn)
        loop.call_later(start - now, self._start_one)
        await turn

    def _start_one(self) -> None:
        bulk = self._precedence.is_bulks_turn([kind for kind, turns in self._waiting.items() if turns])
        turn = self._waiting[bulk].popleft()
        if not turn.cancelled():
            turn.set_result(None)
