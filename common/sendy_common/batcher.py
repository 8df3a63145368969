"""Turns many single calls into a few batches, with no timer.

An item goes at once when nothing is in flight. Otherwise it joins the next batch, so a lone item is
quick and a flood is cheap.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from sendy_common.errors import is_outage, unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """`handle` returns one result for each item, in order. It must be safe to repeat: when a batch
    raises anything but an outage, its items are run again one by one, so that only the bad one fails.
    Items go on gathering until `ready` returns."""

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        ready: Callable[[], Awaitable[None]] | None = None,
        weigh: Callable[[Item], int] = lambda _: 1,
        max_batch_weight: int = 500,
        max_waiting_weight: int = 5000,
    ) -> None:
        self._handle = handle
        self._ready = ready
        self._weigh = weigh
        self._max_batch_weight = max_batch_weight
        self._max_waiting_weight = max_waiting_weight
        self._waiting: deque[tuple[Item, int, asyncio.Future[Result]]] = deque()
        self._waiting_weight = 0
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if self._waiting_weight >= self._max_waiting_weight:
            raise unavailable("Sendy is overloaded")
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        weight = self._weigh(item)
        self._waiting.append((item, weight, future))
        self._waiting_weight += weight
        if self._worker is None:
            # A fresh context, or the whole batch would be logged under its first request's id.
            self._worker = loop.create_task(self._drain(), context=contextvars.Context())
        return future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                if self._ready:
                    await self._ready()
                if batch := self._take():
                    await self._run(batch)
        finally:
            self._worker = None

    def _take(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        batch = []
        room = self._max_batch_weight
        while self._waiting and room > 0:
            item, weight, future = self._waiting.popleft()
            self._waiting_weight -= weight
            if not future.cancelled():
                batch.append((item, future))
                room -= weight
        return batch

    async def _run(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            answers = list(zip(batch, await self._handle([item for item, _ in batch]), strict=True))
        except Exception as error:
            if len(batch) > 1 and not is_outage(error):
                for entry in batch:
                    await self._run([entry])
                return
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
            return
        for (_, future), result in answers:
            if not future.done():
                future.set_result(result)
