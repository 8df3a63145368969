"""Turns off the endpoints of an account that is closed, and deletes them if it is erased."""

from collections.abc import Awaitable, Callable, Sequence

from sqlalchemy import update

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Database
from sendy_common.events.topics import Event
from sendy_webhooks.tables import endpoints

REASON = "The account was closed."

Handler = Callable[[Sequence[Event]], Awaitable[None]]


def minding_closures(db: Database, wake_pruner: Callable[[], None], handle: Handler) -> Handler:
    async def close_then_handle(events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, AccountEvent) and event.type == "account.closed":
                own = update(endpoints).where(endpoints.c.account_id == event.account_id, ~endpoints.c.deleted)
                await db.execute(own.values(enabled=False, disabled_reason=REASON, deleted=event.erase))
                wake_pruner()
        await handle(events)

    return close_then_handle
