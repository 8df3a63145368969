"""Closes an account, and tells the other services."""

from sendy_common.db.database import Database
from sendy_common.errors import not_found
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.accounts import key_store, store
from sendy_intake.accounts.key_events import record_revocations
from sendy_intake.jobs import clearance_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.stops import drain_stops

BATCH_ACCOUNTS = 100


async def close(queue: Queue, account_id: str, *, erase: bool) -> None:
    """With `erase`, the account may be closed already. The erasing itself is retention's."""
    by = Caller(account_id)
    async with queue.db.transaction() as tx:
        await key_store.lock_keys(tx, account_id)
        if await store.is_open(tx, account_id):
            await record_revocations(tx, account_id, await key_store.revoke(tx, account_id, None), by)
            await store.close_account(tx, account_id)
            await clearance_store.add_stops(tx, [account_id], "purge")
        elif not (erase and await store.exists(tx, account_id)):
            raise not_found("account")
        await store.note_closure(tx, account_id, erase=erase)
        await account_events.record(tx, "account.closed", account_id, by, erase=erase)
    await drain_stops(queue, account_id)


async def announce_earlier_closures(db: Database) -> bool:
    """Releases before 0.2.0 told nobody, so those accounts' webhooks are still on."""
    async with db.transaction() as tx:
        account_ids = await store.take_unannounced(tx, BATCH_ACCOUNTS)
        for account_id in account_ids:
            await account_events.record(tx, "account.closed", account_id, None, erase=False)
    return len(account_ids) == BATCH_ACCOUNTS
