"""Deletes what is past its retention."""

from datetime import UTC, datetime, timedelta

from sendy_common.db.database import Database
from sendy_common.fields import LOWEST_ID
from sendy_intake.retention import retention_store


async def prune(db: Database, body_days: float, event_days: float) -> None:
    for delete_batch, days in (
        (retention_store.delete_old_bodies, body_days),
        (retention_store.delete_old_timelines, event_days),
    ):
        cutoff = datetime.now(UTC) - timedelta(days=days)
        last_id: str | None = LOWEST_ID
        while last_id:
            last_id = await delete_batch(db, last_id, cutoff)
