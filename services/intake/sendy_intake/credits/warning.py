"""The event `credits.low`. It is written with the balance locked, so each fall makes exactly one."""

from sendy_common.db.database import Queries, Row
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.credits.store import available_in


async def warn_if_fallen(tx: Queries, before: Row, spent: int, by: Caller | None = None) -> None:
    available, low_at = available_in(before), before["low_at"]
    if low_at and available - spent < low_at <= available:
        facts = {"available": available - spent, "low_at": low_at}
        await account_events.record(tx, "credits.low", before["account_id"], by, **facts)
