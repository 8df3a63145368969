"""Charges each accepted job once: from its event or, so that no charge depends on Kafka, by asking intake."""

from datetime import UTC, date, datetime, time, timedelta

from sendy.events.v1.events_pb2 import JobEvent
from sendy.intake.v1.internal_credits_pb2 import CountAcceptedRequest, ListAcceptedRequest
from sendy.intake.v1.internal_credits_pb2_grpc import BalanceServiceStub
from sendy_billing import charge_store
from sendy_billing.charge_store import Charge
from sendy_common.db.database import Database
from sendy_common.fields import LOWEST_ID, timestamp
from sendy_common.runtime.logs import log

OVERLAP = timedelta(seconds=10)  # a job can commit this long after its `ended_at`
FIRST_LOOK_BACK = timedelta(minutes=10)
CHECK_ALL_DAYS_EVERY = timedelta(minutes=10)  # the database may go back in time while billing runs
A_DAY = timedelta(days=1)


async def charge_events(db: Database, events: list[JobEvent]) -> None:
    accepted = (each for each in events if each.type == "job.accepted")
    if new := [Charge(each.job_id, each.account_id, each.time.ToDatetime(UTC).date()) for each in accepted]:
        await charge_store.add(db.send_path, new)


class CatchUp:
    """Each round charges the jobs that were accepted since the last. If a day still has fewer charges than intake
    counted, as after a restore or when a clock went back, it goes through that day. It compares the last two days,
    and now and then all."""

    def __init__(self, db: Database, intake: BalanceServiceStub) -> None:
        self._db = db
        self._intake = intake
        self._counted_at: datetime | None = None
        self._all_days_checked_at = datetime.min.replace(tzinfo=UTC)

    async def run_once(self) -> None:
        start = date.min
        if self._counted_at and self._counted_at - self._all_days_checked_at < CHECK_ALL_DAYS_EVERY:
            start = self._counted_at.date() - A_DAY
        accepted = await self._intake.CountAccepted(CountAcceptedRequest(start=str(start)))
        now = accepted.counted_at.ToDatetime(UTC)
        await self._charge_between((self._counted_at or now - FIRST_LOOK_BACK) - OVERLAP, now)
        charged = await charge_store.count_by_day(self._db, start)
        for day, jobs in accepted.by_day.items():
            if charged.get(day, 0) < jobs:
                midnight = datetime.combine(date.fromisoformat(day), time(), UTC)
                await self._charge_between(midnight, midnight + A_DAY)
        self._counted_at = now
        if start == date.min:
            self._all_days_checked_at = now

    async def _charge_between(self, since: datetime, until: datetime) -> None:
        request = ListAcceptedRequest(after_ended_at=timestamp(since), after_id=LOWEST_ID, until=timestamp(until))
        while jobs := (await self._intake.ListAccepted(request)).data:
            new = (Charge(job.id, job.account_id, job.ended_at.ToDatetime(UTC).date()) for job in jobs)
            if added := await charge_store.add(self._db.send_path, new):
                log.debug("charged jobs ahead of their events", jobs=added)
            request.after_ended_at.CopyFrom(jobs[-1].ended_at)
            request.after_id = jobs[-1].id
