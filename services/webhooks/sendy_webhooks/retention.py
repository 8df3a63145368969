"""Deletes old deliveries, spent secrets, and what is left of deleted endpoints."""

from datetime import UTC, datetime, timedelta

from sendy_common.db.database import Database
from sendy_common.fields import LOWEST_ID, first_id_at
from sendy_webhooks.deliveries import delivery_store, erasure_store
from sendy_webhooks.endpoints import endpoint_store, secret_store

BATCH_ROWS = 2000
# Longer than the longest retry schedule. It ends the backlog of an endpoint that answers, but too slowly to catch up.
SPARE_PENDING_FOR = timedelta(days=40)
TOPIC_RETENTION = timedelta(days=7)


async def prune(db: Database, retention_days: float) -> None:
    """Walks the old deliveries once, so that those which stay are not read again for each batch."""
    after, before = LOWEST_ID, first_id_at(datetime.now(UTC) - timedelta(days=retention_days))
    while ids := await delivery_store.list_ids(db, after, before, BATCH_ROWS):
        await delivery_store.delete_old(db, ids[0], ids[-1], SPARE_PENDING_FOR)
        after = ids[-1]
    while endpoint_id := await endpoint_store.first_deleted(db):
        if await delivery_store.delete_some_of(db, endpoint_id, BATCH_ROWS) < BATCH_ROWS:
            await endpoint_store.drop(db, endpoint_id)
    await secret_store.delete_spent(db)
    no_event_left = TOPIC_RETENTION + max(SPARE_PENDING_FOR, timedelta(days=retention_days))
    while await erasure_store.forget_some(db, no_event_left, BATCH_ROWS) == BATCH_ROWS:
        pass
