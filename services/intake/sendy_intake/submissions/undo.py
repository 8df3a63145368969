"""Takes back a claim that will not be committed: abort it, have billing cancel it, drop it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import grpc

from sendy.billing.v1.internal_pb2 import CancelRequest, Reservation
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.database import Database
from sendy_common.errors import SendyError, from_rpc
from sendy_intake.submissions import store

BILLING_SECONDS = 4

# True: it will never be committed. False: a twin got there first. An error: it is aborted, but billing
# is away, so the sweeper has to finish.
Undone = bool | SendyError


@dataclass
class Undo:
    db: Database
    billing: HoldServiceStub

    async def undo(self, submission_ids: Sequence[str]) -> list[Undone]:
        rows = await store.abort(self.db.send_path, submission_ids)
        aborted = {row["submission_id"] for row in rows}
        result: Undone = True
        if aborted:
            try:
                request = CancelRequest(reservations=[Reservation(**row) for row in rows])
                await self.billing.Cancel(request, timeout=BILLING_SECONDS)
                await store.drop(self.db.send_path, list(aborted))
            except grpc.aio.AioRpcError as error:
                result = from_rpc(error)
        return [each in aborted and result for each in submission_ids]

    async def sweep(self, pending_for: timedelta) -> bool:
        """Undoes what a crash or an outage left half done, and tells whether more remains."""
        abandoned = await store.find_abandoned(self.db.send_path, pending_for)
        for result in await self.undo(abandoned) if abandoned else []:
            if isinstance(result, SendyError):
                raise result
        return len(abandoned) == store.SWEEP_BATCH
