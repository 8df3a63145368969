"""The way in to every change of existing jobs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from sendy_common.db.database import Database, Pool, Queries
from sendy_common.secrets.sealing import Sealer
from sendy_intake.jobs import store
from sendy_intake.jobs.lifecycle import Job

Lock = Callable[[Queries], Awaitable[list[Job]]]
Rule = Callable[[Job], None]


@dataclass
class Queue:
    db: Database
    wake_relay: Callable[[], None]
    sealer: Sealer  # opens the bodies

    async def change(self, job_ids: Sequence[str], rule: Rule) -> list[Job]:
        return await self._change(self.db, lambda tx: store.lock(tx, job_ids), rule)

    async def change_on_send_path(self, lock: Lock, rule: Rule) -> list[Job]:
        return await self._change(self.db.send_path, lock, rule)

    async def _change(self, pool: Pool, lock: Lock, rule: Rule) -> list[Job]:
        """Locks jobs, applies a rule of the lifecycle to each, and commits them with their events."""
        async with pool.transaction() as tx:
            jobs = await lock(tx)
            for job in jobs:
                rule(job)
            await store.save(tx, jobs)
        if jobs:
            self.wake_relay()
        return jobs
