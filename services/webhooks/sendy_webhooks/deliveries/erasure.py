"""Takes an erased address out of the deliveries, so that no retry or replay posts it.

A job's events may be queued after the news of its erasure, since the two come by different topics. So the job is also
remembered, and its events are blanked once more as they are posted.
"""

from sendy.events.v1.events_pb2 import AccountEvent, JobEvent
from sendy_common.db.database import Database
from sendy_common.fields import is_id
from sendy_webhooks.deliveries import erasure_store

BATCH_JOBS = 50


def blanked(payload: bytes) -> bytes:
    event = JobEvent.FromString(payload)
    if event.recipient and event.recipient.lower() in getattr(event, "from").lower():
        setattr(event, "from", "")
    event.recipient = event.idempotency_key = event.detail = ""
    del event.tags[:]
    if event.HasField("error"):
        event.error.message = ""
    return event.SerializeToString()


async def erase(db: Database, erasure: AccountEvent) -> None:
    if not await erasure_store.has_endpoints(db, erasure.account_id):
        return
    job_ids = list(filter(is_id, erasure.job_ids))
    for start in range(0, len(job_ids), BATCH_JOBS):
        batch = job_ids[start : start + BATCH_JOBS]
        await erasure_store.remember(db, batch)
        if events := await erasure_store.list_events(db, batch):
            await erasure_store.replace_events(db, {each["event_id"]: blanked(each["event"]) for each in events})
