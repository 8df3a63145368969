"""Takes back a claim that will not be committed: once it is aborted, billing cancels it, and then it is dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import grpc

from sendy.billing.v1.internal_pb2 import CancelRequest, Reservation
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.db.database import Queries
from sendy_common.errors import unavailable
from sendy_intake.submissions import store

BILLING_SECONDS = 4


@dataclass
class Undo:
    db: Queries
    billing: HoldServiceStub

    async def release(self, aborted: Sequence[Reservation]) -> list[None]:
        """Frees the credits and the keys of aborted claims. If billing is away, a retry or the sweeper does."""
        try:
            await self.billing.Cancel(CancelRequest(reservations=aborted), timeout=BILLING_SECONDS)
        except grpc.aio.AioRpcError as error:
            raise unavailable("Billing is not answering") from error
        await store.drop(self.db, [each.submission_id for each in aborted])
        return [None] * len(aborted)

    async def sweep(self, pending_for: timedelta) -> bool:
        """Undoes what a crash or an outage left half done, and tells whether more remains."""
        abandoned = await store.find_abandoned(self.db, pending_for)
        if abandoned and (aborted := await store.abort(self.db, abandoned)):
            await self.release([Reservation(**row) for row in aborted])
        return len(abandoned) == store.SWEEP_BATCH
