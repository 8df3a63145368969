"""Pauses and resumes an account, with an event for each real change. `by` is None when Sendy acts by itself."""

from sendy_common.db.database import Queries
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.accounts import store


async def pause(tx: Queries, account_id: str, reason: str, by: Caller | None) -> bool:
    """False if it is closed, or was paused already and keeps its reason."""
    if changed := await store.set_paused(tx, account_id, True, reason, automatic=by is None):
        await account_events.record(tx, "account.paused", account_id, by, reason=reason)
    return changed


async def resume(tx: Queries, account_id: str, by: Caller | None) -> bool:
    if changed := await store.set_paused(tx, account_id, False):
        await account_events.record(tx, "account.resumed", account_id, by)
    return changed
