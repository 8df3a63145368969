"""Runs costly work on a thread, in its account's turn."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from sendy_common.fairness.quotas import Turns

Result = TypeVar("Result")

# Few, since they compete with the event loop for the interpreter. An account has one at a time.
THREADS = 3


class OffLoop:
    def __init__(self, name: str) -> None:
        self._threads = ThreadPoolExecutor(THREADS, name)
        self._turns = Turns(1)

    async def run(self, account_id: str, work: Callable[[], Result]) -> Result:
        async with self._turns.of(account_id):
            running = asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, work)
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                # A thread cannot be stopped, so hanging up must not free the turn or the quota.
                await asyncio.gather(running, return_exceptions=True)
                raise
            finally:
                del running  # its error leads back to this frame, and that cycle would keep a large request alive
