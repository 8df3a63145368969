"""Revokes a key that has leaked, with all that came from it, and stops their mail.

The key itself goes first, in a transaction whose size no one can influence. A chore finishes what is cut short.
"""

from datetime import timedelta

from prometheus_client import Counter

from sendy_common.errors import not_found
from sendy_common.rpc.auth import Caller
from sendy_common.runtime.logs import log
from sendy_intake.accounts import key_store
from sendy_intake.accounts.key_events import record_revocations
from sendy_intake.jobs import clearance_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.stops import drain_stops
from sendy_intake.tables import jobs

TRACE_SECONDS = 25
LEFT_TO_THE_CALLER = timedelta(seconds=2)

LEAKED = Counter("sendy_leaked_keys", "API keys that were reported as leaked, with those that descend from them.")


async def report_leak(queue: Queue, key_id: str, by: Caller) -> tuple[list[str], int]:
    """Returns the keys, oldest first, and how many of their jobs were queued."""
    account_id = by.account_id
    async with queue.db.transaction() as tx:
        await key_store.lock_keys(tx, account_id)
        await key_store.revoke(tx, account_id, [key_id])
        if not await key_store.set_tracing(tx, account_id, key_id, True):
            raise not_found("API key")
        marked = await key_store.mark_leaked(tx, account_id, [key_id])
        await record_revocations(tx, account_id, marked, by, leaked=True)
    LEAKED.inc(len(marked))
    key_ids, queued = await _trace(queue, account_id, key_id, by)
    await drain_stops(queue, account_id)
    return key_ids, queued


async def finish_tracing(queue: Queue) -> None:
    for key in await key_store.list_tracing(queue.db, LEFT_TO_THE_CALLER):
        await _trace(queue, key["account_id"], key["id"], None)


async def _trace(queue: Queue, account_id: str, key_id: str, by: Caller | None) -> tuple[list[str], int]:
    async with queue.db.transaction(TRACE_SECONDS) as tx:
        await key_store.lock_keys(tx, account_id)
        key_ids = await key_store.with_descendants(tx, account_id, key_id)
        revoked = await key_store.revoke(tx, account_id, key_ids)
        marked = await key_store.mark_leaked(tx, account_id, key_ids)
        await record_revocations(tx, account_id, revoked, by, leaked=True)
        await key_store.set_tracing(tx, account_id, key_id, False)
        queued, _ = await clearance_store.count_unfinished(tx, account_id, key_store.among(jobs.c.api_key_id, key_ids))
        await clearance_store.add_stops(tx, [account_id], "leak")
    LEAKED.inc(len(marked))
    log.warning("key leaked", account_id=account_id, api_key_id=key_id, keys=len(key_ids))
    return key_ids, queued
