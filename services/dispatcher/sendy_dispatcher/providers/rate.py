"""Keeps a provider to its `rate`."""

import asyncio
import time

from sendy.intake.v1.internal_pb2 import LeasedJob
from sendy_common.fairness.precedence import FairQueue


class RateLimit:
    """Spaces out the starts of sends. Each job books a start, which goes to the job whose turn it is by then."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._next_start = 0.0
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue()

    async def wait(self, job: LeasedJob) -> None:
        loop, now = asyncio.get_running_loop(), time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + 1 / self._per_second
        turn = loop.create_future()
        self._waiting.add(turn, job.account_id, job.stream, bulk=job.bulk)
        loop.call_later(start - now, self._start_one)
        await turn

    def _start_one(self) -> None:
        if (turn := self._waiting.pop()) and not turn.cancelled():
            turn.set_result(None)
