"""Settles the holds of jobs that have ended, so that no credit depends on Kafka."""

from sendy.billing.v1.internal_pb2 import ListOpenHoldsRequest, Settlement, SettleRequest
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.database import Database
from sendy_common.logs import log
from sendy_intake.jobs import store


async def reconcile(db: Database, billing: HoldServiceStub, older_than_seconds: float) -> None:
    request = ListOpenHoldsRequest(older_than_seconds=older_than_seconds)
    while True:
        page = await billing.ListOpenHolds(request)
        ended = await store.find_ended(db, [hold.job_id for hold in page.data])
        if ended:
            await billing.Settle(SettleRequest(settlements=[Settlement(**row) for row in ended]))
            log.info("settled holds ahead of their events", holds=len(ended))
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor
