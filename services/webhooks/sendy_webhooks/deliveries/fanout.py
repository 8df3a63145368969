"""Turns job events and account events into deliveries."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC

from prometheus_client import Counter

from sendy.events.v1.events_pb2 import AccountEvent, JobEvent
from sendy_common.db.database import Database, Row
from sendy_common.events.topics import TRACKING_EVENT_TYPES, Event
from sendy_common.fields import is_id, new_id
from sendy_webhooks.deliveries import erasure, queue_store
from sendy_webhooks.deliveries.queue_store import Fanout, Target

QUEUED = Counter("sendy_webhook_deliveries", "Deliveries put in the queue.")

# What one statement writes. Each endpoint's delivery has its own copy of the event.
INSERT_ROWS = 2000
INSERT_BYTES = 1024 * 1024


async def queue_deliveries(db: Database, wake: Callable[[], None], events: Sequence[Event]) -> None:
    """Most accounts have no endpoint, and a whole batch of their events costs one query."""
    for event in events:
        if isinstance(event, AccountEvent) and event.type == "address.erased":
            await erasure.erase(db, event)
    accounts = {event.account_id for event in events}
    endpoints = await queue_store.list_enabled_endpoints(db.send_path, filter(is_id, accounts))
    if not endpoints:
        return
    for chunk in in_chunks(_fanouts(events, endpoints)):
        QUEUED.inc(await queue_store.add(db.send_path, chunk))
        await erasure.blank_deliveries(db, {each.job_id for each in chunk if each.job_id})
        wake()


def _fanouts(events: Sequence[Event], endpoints: list[Row]) -> Iterator[Fanout]:
    by_account = defaultdict(list)
    for endpoint in endpoints:
        by_account[endpoint["account_id"]].append(endpoint)
    for event in events:
        targets = [Target(new_id(), each["id"]) for each in by_account.get(event.account_id, ()) if _wants(each, event)]
        if targets:
            job_id = event.job_id if isinstance(event, JobEvent) else None
            if isinstance(event, JobEvent):
                event.ClearField("recovery")
            yield Fanout(event.id, event.type, job_id, event.SerializeToString(), targets)


def _wants(endpoint: Row, event: Event) -> bool:
    by_default = isinstance(event, JobEvent) and event.type not in TRACKING_EVENT_TYPES
    chosen = event.type in endpoint["events"] if endpoint["events"] else by_default
    return bool(chosen and event.time.ToDatetime(UTC) >= endpoint["enabled_at"])


def in_chunks(fanouts: Iterable[Fanout]) -> Iterator[list[Fanout]]:
    chunk, rows, size = [], 0, 0
    for fanout in fanouts:
        chunk.append(fanout)
        rows += len(fanout.targets)
        size += len(fanout.targets) * len(fanout.event)
        if rows >= INSERT_ROWS or size >= INSERT_BYTES:
            yield chunk
            chunk, rows, size = [], 0, 0
    if chunk:
        yield chunk
