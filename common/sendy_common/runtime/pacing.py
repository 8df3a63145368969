"""Spaces out a loop's rounds as traffic grows.

A round costs as much as ten or more of the items in it. So at a trickle there is no pause to speak of, and
in a flood the loop waits a little and takes many at once.
"""

import asyncio
import math
import time
from typing import NamedTuple

MEMORY_SECONDS = 0.5


class Pace(NamedTuple):
    """The pause grows with the square root of the rate of items, and is longest at the rate given."""

    longest_seconds: float
    at_per_second: float


class Pacer:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._per_second = 0.0
        self._counted_at = time.monotonic()

    def count(self, items: int) -> None:
        now = time.monotonic()
        self._per_second *= math.exp((self._counted_at - now) / MEMORY_SECONDS)
        self._per_second += items / MEMORY_SECONDS
        self._counted_at = now

    @property
    def expects_more(self) -> bool:
        """Whether, at the present rate, an item is likely to come within two pauses."""
        return self._per_second * self._seconds >= 0.5

    async def pause(self) -> None:
        """Until a pause has passed since the last count."""
        await asyncio.sleep(self._counted_at + self._seconds - time.monotonic())

    @property
    def _seconds(self) -> float:
        return self._pace.longest_seconds * min(1, math.sqrt(self._per_second / self._pace.at_per_second))
