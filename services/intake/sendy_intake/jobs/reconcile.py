"""Settles the holds of jobs that have ended, so that no credit depends on Kafka.

Each round checks the open holds against their jobs. When very many jobs wait, a round checks only the next few of
their holds, and settles the jobs that have just ended as well, whether or not billing has heard of them.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import func, select

from sendy.billing.v1.internal_pb2 import ListOpenHoldsRequest, Settlement, SettleRequest
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.db.database import Database, Row
from sendy_common.fields import LOWEST_ID
from sendy_common.runtime.logs import log
from sendy_intake.jobs import store

FRUITLESS_PAGES_A_ROUND = 10
FIRST_LOOK_BACK = timedelta(minutes=10)  # what ended before a longer outage is left to the check of the holds


class Reconciler:
    def __init__(self, db: Database, billing: HoldServiceStub, older_than_seconds: float) -> None:
        self._db = db
        self._billing = billing
        self._next_holds = ListOpenHoldsRequest(older_than_seconds=older_than_seconds)
        self._age = timedelta(seconds=older_than_seconds)
        self._settled_until: datetime | None = None

    async def run_once(self) -> None:
        until: datetime = await self._db.fetchval(select(func.now())) - self._age
        self._settled_until = self._settled_until or until - FIRST_LOOK_BACK
        if not await self._check_open_holds():
            await self._settle_ended(self._settled_until, until)
        self._settled_until = until

    async def _check_open_holds(self) -> bool:
        """True if it checked them all."""
        from_the_first, fruitless = not self._next_holds.cursor, 0
        while fruitless < FRUITLESS_PAGES_A_ROUND:
            page = await self._billing.ListOpenHolds(self._next_holds)
            if ended := await store.find_ended(self._db, [hold.job_id for hold in page.data]):
                await self._settle(ended)
                log.info("settled holds ahead of their events", holds=len(ended))
            else:
                fruitless += 1
            self._next_holds.cursor = page.next_cursor
            if not page.next_cursor:
                return from_the_first
        return False

    async def _settle_ended(self, since: datetime, until: datetime) -> None:
        after = (since, LOWEST_ID)
        while ended := await store.list_ended(self._db, after, until):
            await self._settle(ended)
            after = (ended[-1]["ended_at"], ended[-1]["job_id"])

    async def _settle(self, ended: Sequence[Row]) -> None:
        await self._billing.Settle(SettleRequest(settlements=[Settlement(**row) for row in ended]))
