"""The way in to every change of existing jobs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from sendy_common.database import Database, Queries
from sendy_intake.jobs import store
from sendy_intake.jobs.lifecycle import Job


@dataclass
class Queue:
    db: Database
    wake_relay: Callable[[], None]

    async def change(self, job_ids: Sequence[str], rule: Callable[[Job], None]) -> list[Job]:
        return await self.change_found(lambda tx: store.lock(tx, job_ids), rule)

    async def change_found(
        self, lock: Callable[[Queries], Awaitable[list[Job]]], rule: Callable[[Job], None]
    ) -> list[Job]:
        """Locks jobs, applies a rule of the lifecycle to each, and commits them with their events."""
        async with self.db.transaction() as tx:
            jobs = await lock(tx)
            for job in jobs:
                rule(job)
            await store.save(tx, jobs)
        if jobs:
            self.wake_relay()
        return jobs
