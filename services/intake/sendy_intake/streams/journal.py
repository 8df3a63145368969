"""Publishes each change to a stream, so that a restore shows no hidden mail and lets no paused mail go."""

from sendy.events.v1.events_pb2 import AccountEvent, StreamSettings
from sendy_common.db.database import Queries, Row
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.streams import store

_SETTINGS = ("kind", "title", "viewable", "paused", "track_opens", "track_clicks")


async def announce(tx: Queries, by: Caller, name: str, stream: Row | None) -> None:
    """With no `stream`, it was deleted."""
    settings = {each: stream[each] for each in _SETTINGS} if stream else {"deleted": True}
    told = StreamSettings(name=name, **settings)
    await account_events.record(tx, "stream.changed", by.account_id, by, stream_settings=told)


async def apply_again(tx: Queries, event: AccountEvent) -> bool:
    """Returns whether that changed anything."""
    account_id, told = event.account_id, event.stream_settings
    await store.ensure_default(tx, account_id)
    stored = await store.find(tx, account_id, told.name)
    if told.deleted:
        if stored:
            await store.remove(tx, account_id, told.name)
        return stored is not None
    settings = {each: getattr(told, each) for each in _SETTINGS}
    if stored is None:
        await store.add(tx, account_id, told.name, told.kind, told.viewable)
    elif settings.items() <= stored.items():
        return False
    await store.change(tx, account_id, told.name, settings)
    return True
