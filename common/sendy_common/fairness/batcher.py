"""Turns many single calls into a few batches.

An item goes at once when nothing is in flight. Otherwise it joins the next batch, so a lone item is
quick and a flood is cheap.
"""

import asyncio
import contextvars
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import TTLCache

from sendy_common.errors import is_unavailable, unavailable
from sendy_common.runtime.cancellation import stray_cancellation_as_error

Item = TypeVar("Item")
Result = TypeVar("Result")

IDLE_SECONDS = 60
MAX_LULL_WAITS = 12


class Batcher(Generic[Item, Result]):
    """`handle` returns one result for each item, in order. It must be safe to repeat: when a batch
    raises anything but `unavailable`, its items are run again one by one, so that only the bad one fails.
    Items go on gathering until `ready` returns. With `account_of`, accounts take turns at each batch, and
    `max_waiting_weight` bounds each account's items apart.

    Callers that send again as soon as they are answered would split into two groups that take turns, and pay for twice
    the batches. So for up to `regroup_seconds` after a batch, wait until as many items have come again.
    With `lull_seconds`, items that came during a batch wait for more, until none has come for so long.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        ready: Callable[[], Awaitable[None]] | None = None,
        weigh: Callable[[Item], int] = lambda _: 1,
        account_of: Callable[[Item], str] = lambda _: "",
        max_batch_weight: int = 500,
        max_waiting_weight: int = 5000,
        regroup_seconds: float = 0,
        lull_seconds: float = 0,
    ) -> None:
        self._handle = handle
        self._ready = ready
        self._weigh = weigh
        self._max_batch_weight = max_batch_weight
        self._max_waiting_weight = max_waiting_weight
        self._account_of = account_of
        self._waiting: dict[str, deque[tuple[Item, int, asyncio.Future[Result]]]] = {}  # in turn order
        self._waiting_weight: Counter[str] = Counter()
        self._worker: asyncio.Task[None] | None = None
        self._regroup_seconds = regroup_seconds
        self._lull_seconds = lull_seconds
        self._regroup_until = 0.0
        self._awaited_items = 0
        self._regrouped = asyncio.Event()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        account = self._account_of(item)
        if self._waiting_weight[account] >= self._max_waiting_weight:
            raise unavailable("Sendy is overloaded")
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        weight = self._weigh(item)
        self._waiting.setdefault(account, deque()).append((item, weight, future))
        self._waiting_weight[account] += weight
        self._awaited_items -= 1
        if not self._awaited_items:
            self._regrouped.set()
        if self._worker is None:
            # A fresh context, or the whole batch would be logged under its first request's id.
            self._worker = loop.create_task(self._drain(), context=contextvars.Context())
        return future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                if self._ready:
                    await self._ready()
                await self._regroup()
                if batch := self._take():
                    await self._run(batch)
                    self._awaited_items = len(batch)
                    self._regroup_until = time.monotonic() + self._regroup_seconds
                    await self._await_lull()
        finally:
            self._worker = None

    async def _regroup(self) -> None:
        if self._awaited_items > 0 and (seconds := self._regroup_until - time.monotonic()) > 0:
            self._regrouped.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._regrouped.wait()

    async def _await_lull(self) -> None:
        seen = 0
        for _ in range(MAX_LULL_WAITS if self._lull_seconds else 0):
            waiting = self._waiting_weight.total()
            if waiting == seen or waiting >= self._max_batch_weight:
                return
            seen = waiting
            await asyncio.sleep(self._lull_seconds)

    def _take(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        batch = []
        room = self._max_batch_weight
        while self._waiting and room > 0:
            account = next(iter(self._waiting))
            queue = self._waiting.pop(account)
            item, weight, future = queue.popleft()
            if queue:
                self._waiting[account] = queue
                self._waiting_weight[account] -= weight
            else:
                del self._waiting_weight[account]
            if not future.cancelled():
                batch.append((item, future))
                room -= weight
        return batch

    async def _run(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            with stray_cancellation_as_error():
                answers = list(zip(batch, await self._handle([item for item, _ in batch]), strict=True))
        except Exception as error:
            if len(batch) > 1 and not is_unavailable(error):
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


class Batchers(Generic[Item, Result]):
    """A batcher for each account, so that what is slow or costly in one account's batch delays no other."""

    def __init__(self, make: Callable[[], Batcher[Item, Result]]) -> None:
        self._make = make
        self._in_use: TTLCache[str, Batcher[Item, Result]] = TTLCache(10_000, IDLE_SECONDS)

    def submit(self, account_id: str, item: Item) -> asyncio.Future[Result]:
        # Stored again each time, so that only an idle one expires.
        batcher = self._in_use[account_id] = self._in_use.get(account_id) or self._make()
        return batcher.submit(item)
