"""Turns off the endpoints of an account that is closed, and deletes them if it is erased."""

from collections.abc import Awaitable, Callable, Sequence

from sqlalchemy import update

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Database, Queries
from sendy_common.events.topics import Event
from sendy_webhooks.tables import endpoints

REASON = "The account was closed."

Handler = Callable[[Sequence[Event]], Awaitable[None]]


async def close_endpoints(db: Queries, account_id: str, *, erase: bool) -> int:
    """Returns how many that changed."""
    own = update(endpoints).where(endpoints.c.account_id == account_id, ~endpoints.c.deleted)
    changing = own if erase else own.where(endpoints.c.enabled)
    return await db.execute(changing.values(enabled=False, disabled_reason=REASON, deleted=erase))


def minding_closures(db: Database, wake_pruner: Callable[[], None], handle: Handler) -> Handler:
    async def close_then_handle(events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, AccountEvent) and event.type == "account.closed":
                await close_endpoints(db, event.account_id, erase=event.erase)
                wake_pruner()
        await handle(events)

    return close_then_handle
