"""Takes back a claim that will not be committed: abort it, have billing cancel it, drop it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

import grpc

from sendy.billing.v1.internal_pb2 import CancelRequest, Reservation
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.database import Queries
from sendy_common.errors import SendyError, unavailable
from sendy_intake.submissions import store

BILLING_SECONDS = 4


class Undone(Enum):
    WHOLLY = auto()
    ONLY_ABORTED = auto()  # billing is away, so a retry or the sweeper has to finish
    TOO_LATE = auto()  # a twin has committed it, or undone it


def billing_away() -> SendyError:
    return unavailable("Billing is not answering")


@dataclass
class Undo:
    db: Queries
    billing: HoldServiceStub

    async def undo(self, submission_ids: Sequence[str]) -> list[Undone]:
        rows = await store.abort(self.db, submission_ids)
        aborted = {row["submission_id"] for row in rows}
        result = Undone.WHOLLY
        if aborted:
            try:
                request = CancelRequest(reservations=[Reservation(**row) for row in rows])
                await self.billing.Cancel(request, timeout=BILLING_SECONDS)
                await store.drop(self.db, list(aborted))
            except grpc.aio.AioRpcError:
                result = Undone.ONLY_ABORTED
        return [result if each in aborted else Undone.TOO_LATE for each in submission_ids]

    async def sweep(self, pending_for: timedelta) -> bool:
        """Undoes what a crash or an outage left half done, and tells whether more remains."""
        abandoned = await store.find_abandoned(self.db, pending_for)
        if abandoned and Undone.ONLY_ABORTED in await self.undo(abandoned):
            raise billing_away()
        return len(abandoned) == store.SWEEP_BATCH
