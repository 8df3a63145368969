"""Records the account events that only `sendy repair` needs."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import insert

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Queries
from sendy_common.fields import new_id, timestamp
from sendy_intake.tables import account_outbox


async def record(tx: Queries, type: str, account_id: str, **facts: Any) -> None:
    event = AccountEvent(id=new_id(), type=type, account_id=account_id, time=timestamp(datetime.now(UTC)), **facts)
    await tx.execute(insert(account_outbox).values(account_id=account_id, events=[event.SerializeToString()]))
