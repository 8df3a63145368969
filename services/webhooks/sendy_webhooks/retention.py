"""Deletes old deliveries, and what is left of deleted endpoints."""

from datetime import UTC, datetime, timedelta

from sendy_common.database import Database
from sendy_common.fields import first_id_at
from sendy_webhooks import delivery_store, endpoint_store

BATCH_ROWS = 2000


async def prune(db: Database, retention_days: float) -> bool:
    before_id = first_id_at(datetime.now(UTC) - timedelta(days=retention_days))
    old = await delivery_store.delete_old(db, before_id, BATCH_ROWS)
    orphans = await delivery_store.delete_orphans(db, BATCH_ROWS)
    await endpoint_store.drop_emptied(db)
    return BATCH_ROWS in (old, orphans)
