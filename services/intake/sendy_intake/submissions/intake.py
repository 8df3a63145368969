"""The way in for every submission: admit it, draft it, submit it.

Work in hand is bounded for each account, so one that is over its share gets a quick 503 and no other does.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from sendy_common.limits import LARGE_MESSAGE_BYTES
from sendy_common.shares import Shares, Turns
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.submit import Receipt, Submitter

Result = TypeVar("Result")

# One account can have half of each: a few seconds of work.
MAX_JOBS = 8000
MAX_BYTES = 240 * 1024 * 1024
ASSURED_JOBS = 200
ASSURED_BYTES = 2 * 1024 * 1024
# More than this takes over a few milliseconds to draft.
INLINE_JOBS = 100
INLINE_BYTES = LARGE_MESSAGE_BYTES // 4
# Few, since they compete with the event loop for the interpreter. An account has one at a time.
THREADS = 3


class Intake:
    def __init__(self, submitter: Submitter) -> None:
        self._submitter = submitter
        self._jobs = Shares("intake jobs", MAX_JOBS, ASSURED_JOBS)
        self._bytes = Shares("intake bytes", MAX_BYTES, ASSURED_BYTES)
        self._threads = ThreadPoolExecutor(THREADS, "drafts")
        self._turns = Turns(1)

    async def submit(
        self, account_id: str, make_draft: Callable[[], Draft], *, jobs: int, size_bytes: int, costly: bool = False
    ) -> Receipt:
        async def run() -> Receipt:
            with self.admit(account_id, jobs=jobs, size_bytes=size_bytes):
                inline = not costly and jobs <= INLINE_JOBS and size_bytes <= INLINE_BYTES
                draft = make_draft() if inline else await self.off_loop(account_id, make_draft)
                return await self._submitter.submit(draft)

        # A caller that hangs up must not leave a claim and its credits for the sweeper, nor get its share back early.
        running = asyncio.create_task(run())
        running.add_done_callback(lambda _: running.cancelled() or running.exception())  # nobody else may ask
        return await asyncio.shield(running)

    @contextmanager
    def admit(self, account_id: str, *, jobs: int = 0, size_bytes: int = 0) -> Iterator[None]:
        # Capped, so that one full batch in hand does not shut out the next account's.
        with self._jobs.take(account_id, min(jobs, MAX_JOBS // 2)), self._bytes.take(account_id, size_bytes):
            yield

    async def off_loop(self, account_id: str, work: Callable[[], Result]) -> Result:
        """Runs costly work on a thread, in the account's turn."""
        async with self._turns.of(account_id):
            running = asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, work)
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                # A thread cannot be stopped, so hanging up must not free the turn or the share.
                await asyncio.gather(running, return_exceptions=True)
                raise
