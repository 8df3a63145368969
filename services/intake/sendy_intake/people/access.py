"""Publishes each removal or change of role, so that a restore lets nobody back in."""

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Queries
from sendy_common.fields import LOWEST_ID
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.people import store


async def announce(tx: Queries, by: Caller, holder_id: str, role: str = "") -> None:
    """`holder_id` is of a member, an operator or an admin key. With no `role`, it was removed."""
    await account_events.record(tx, "access.changed", by.account_id or LOWEST_ID, by, holder_id=holder_id, role=role)


async def apply_again(tx: Queries, event: AccountEvent) -> bool:
    """Returns whether that changed anything."""
    account_id, holder_id = event.account_id, event.holder_id
    if account_id == LOWEST_ID:
        return bool(await store.delete_operator(tx, holder_id) or await store.revoke_admin_key(tx, holder_id))
    if not event.role:
        return bool(await store.delete_member(tx, account_id, holder_id))
    before = await store.role_of(tx, account_id, holder_id)
    return before != event.role and bool(await store.set_role(tx, account_id, holder_id, event.role))
