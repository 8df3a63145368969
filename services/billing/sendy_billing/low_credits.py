"""Warns the account and the operator when credits run low."""

import grpc
from prometheus_client import Gauge

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy_billing import hold_store, store
from sendy_common.db.database import Database, Queries, Row
from sendy_common.errors import invalid
from sendy_common.events import account_events
from sendy_common.rpc.auth import Caller

LOW = Gauge("sendy_low_credits_available", "The credits of an account that is under its `low_at`.", ["account_id"])

MAX_MEASURED = 100
FIND_SECONDS = 3


async def set_level(db: Database, account_id: str, low_at: int | None) -> Row:
    """Returns the balance. Any fall from that balance is judged by the new level."""
    if low_at is None or low_at < 0:
        raise invalid("`low_at` is required: a number of credits, or 0 for no warning.")
    await hold_store.open_balances(db, [account_id])
    async with db.transaction() as tx:
        await hold_store.lock_balances(tx, [account_id])
        await store.set_low_level(tx, account_id, low_at)
        return await store.get_credits(tx, account_id)


async def warn_of_fall(
    tx: Queries, account_id: str, before: int, after: int, low_at: int | None, by: Caller | None = None
) -> None:
    """Call it with the balance locked, so that only one change sees the fall."""
    if low_at and after < low_at <= before:
        await account_events.record(tx, "credits.low", account_id, by, available=after, low_at=low_at)


async def measure(db: Database, intake: IdentityServiceStub) -> None:
    low = []
    for row in await store.list_low_balances(db, MAX_MEASURED):
        if await _is_closed(intake, row["account_id"]):
            await store.set_low_level(db, row["account_id"], 0)  # or its alert could never end
        else:
            low.append(row)
    LOW.clear()
    for row in low:
        LOW.labels(row["account_id"]).set(row["available"])


async def _is_closed(intake: IdentityServiceStub, account_id: str) -> bool:
    try:
        await intake.FindAccount(IdRequest(id=account_id), timeout=FIND_SECONDS)
    except grpc.aio.AioRpcError as error:
        if error.code() != grpc.StatusCode.NOT_FOUND:
            raise
        return True
    return False
