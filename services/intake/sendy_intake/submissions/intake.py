"""The way in for every submission: admit it, draft it, submit it.

Work in hand is bounded for each account, so one that is over its quota gets a quick 503 and no other does.
"""

import asyncio
import time
from collections.abc import Callable

from cachetools import TTLCache
from prometheus_client import Counter

from sendy_common.errors import KINDS, SendyError
from sendy_common.fairness.off_loop import OffLoop
from sendy_common.fairness.quotas import Quota
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.submit import Receipt, Submitter

# One account can have half of each: a few seconds of work.
MAX_JOBS = 8000
MAX_BYTES = 240 * 1024 * 1024
ASSURED_JOBS = 200
ASSURED_BYTES = 2 * 1024 * 1024

# Ordinary mail within these limits is drafted on the event loop, which is quicker than a thread.
INLINE_JOBS = 100
INLINE_BYTES = 64 * 1024
# No cheap count tells costly input from ordinary. So drafts are timed, and once an account's slow ones add up to
# a stall, its drafts are made on a thread for a while.
ORDINARY_DRAFT_SECONDS = 0.005
STALL_SECONDS = 0.1
OFF_LOOP_SECONDS = 5

REFUSED = Counter("sendy_submissions_refused", "Submissions that intake refused, by any way in.", ["name"])
for _name in KINDS:  # Prometheus sees no increase in a series that is born with its first burst
    REFUSED.labels(_name)


class Intake:
    def __init__(self, submitter: Submitter) -> None:
        self._submitter = submitter
        self._jobs = Quota("intake jobs", MAX_JOBS, ASSURED_JOBS)
        self._bytes = Quota("intake bytes", MAX_BYTES, ASSURED_BYTES)
        self._off_loop = OffLoop("drafts")
        self._stalled_seconds: TTLCache[str, float] = TTLCache(10_000, OFF_LOOP_SECONDS)

    async def submit(self, account_id: str, make_draft: Callable[[], Draft], *, jobs: int, size_bytes: int) -> Receipt:
        async def run() -> Receipt:
            # The jobs are capped, so that one full batch in hand does not shut out the next account's.
            with self._jobs.take(account_id, min(jobs, MAX_JOBS // 2)), self._bytes.take(account_id, size_bytes):
                stalls = self._stalled_seconds.get(account_id, 0) > STALL_SECONDS
                if stalls or jobs > INLINE_JOBS or size_bytes > INLINE_BYTES:
                    draft = await self._off_loop.run(account_id, make_draft)
                else:
                    draft = self._draft_on_loop(account_id, make_draft)
                return await self._submitter.submit(draft)

        # A caller that hangs up must not get its quota back while its work goes on.
        running = asyncio.create_task(run())
        running.add_done_callback(_note_failure)
        try:
            return await asyncio.shield(running)
        finally:
            del running  # or an error and this frame would keep each other, and the message, alive

    def _draft_on_loop(self, account_id: str, make_draft: Callable[[], Draft]) -> Draft:
        started = time.thread_time()
        try:
            return make_draft()
        finally:
            if (over := time.thread_time() - started - ORDINARY_DRAFT_SECONDS) > 0:
                self._stalled_seconds[account_id] = self._stalled_seconds.get(account_id, 0) + over


def _note_failure(task: asyncio.Task[Receipt]) -> None:
    """Also keeps asyncio from logging a refusal whose caller has gone."""
    if not task.cancelled() and isinstance(error := task.exception(), SendyError):
        REFUSED.labels(error.name).inc()
