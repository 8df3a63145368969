"""Applies the rule of erasure to what is past an account's `retention_days`, and to accounts closed with `erase`.

Both go in small steps, and keep no state but the database's, so a crash or a restore only makes them do a step again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from sendy.common.v1.types_pb2 import IdRequest
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.fields import LOWEST_ID
from sendy_common.rpc.process import Process
from sendy_intake.jobs.queue import Queue
from sendy_intake.retention import accounts_store
from sendy_intake.retention.erasure import BATCH_JOBS, erase_jobs

LOOK_SECONDS = 10
BATCH_BELONGINGS = 20
# A key works for this long after its account is closed, and what it adds meanwhile must go too.
KEYS_LINGER = timedelta(seconds=5)


@dataclass
class AccountRetention:
    queue: Queue
    suppression: CheckServiceStub
    _last_account_id: str = LOWEST_ID

    def start(self, process: Process, prune_seconds: float) -> Callable[[], None]:
        """Returns a function that wakes it."""
        every_seconds = min(prune_seconds, LOOK_SECONDS)
        jobs = process.chore("retention", self.erase_some_jobs, every_seconds)
        belongings = process.chore("closed-accounts", self.erase_some_belongings, every_seconds)

        def wake() -> None:
            jobs.wake()
            belongings.wake()

        return wake

    async def erase_some_jobs(self) -> bool:
        """Accounts take turns, a batch each."""
        after, self._last_account_id = self._last_account_id, LOWEST_ID
        if (due := await accounts_store.jobs_to_erase(self.queue.db, after, BATCH_JOBS)) is None:
            return after != LOWEST_ID
        self._last_account_id = due["id"]
        await erase_jobs(self.queue, due["job_ids"], None)
        return True

    async def erase_some_belongings(self) -> bool:
        """Apart from the jobs, so that an outage of suppression does not delay those."""
        db, has_more = self.queue.db, False
        for account_id in await accounts_store.list_erasing(db):
            more_here = await accounts_store.delete_some_belongings(db, account_id, BATCH_BELONGINGS)
            more_there = (await self.suppression.EraseAccount(IdRequest(id=account_id))).has_more
            if more_here or more_there:
                has_more = True
            else:
                await accounts_store.finish_erasing(db, account_id, KEYS_LINGER)
        return has_more
