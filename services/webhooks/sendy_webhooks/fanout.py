"""Turns job events into deliveries."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC
from itertools import islice

from prometheus_client import Counter

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.database import Database, Row
from sendy_common.fields import is_id, new_id
from sendy_webhooks import delivery_store, endpoint_store
from sendy_webhooks.delivery_store import NewDelivery

QUEUED = Counter("sendy_webhook_deliveries", "Deliveries put in the queue.")

INSERT_ROWS = 2000


async def queue_deliveries(db: Database, wake: Callable[[], None], events: list[JobEvent]) -> None:
    """Most accounts have no endpoint, and a whole batch of their events costs one query."""
    accounts = {event.account_id for event in events}
    endpoints = await endpoint_store.list_enabled(db, filter(is_id, accounts))
    if not endpoints:
        return
    deliveries = _deliveries(events, endpoints)
    while chunk := list(islice(deliveries, INSERT_ROWS)):
        QUEUED.inc(await delivery_store.add(db, chunk))
        wake()


def _deliveries(events: list[JobEvent], endpoints: list[Row]) -> Iterator[NewDelivery]:
    by_account = defaultdict(list)
    for endpoint in endpoints:
        by_account[endpoint["account_id"]].append(endpoint)
    for event in events:
        for endpoint in by_account.get(event.account_id, ()):
            wanted = not endpoint["events"] or event.type in endpoint["events"]
            if wanted and event.time.ToDatetime(UTC) >= endpoint["enabled_at"]:
                yield NewDelivery(
                    new_id(), endpoint["id"], event.id, event.type, event.job_id, event.SerializeToString()
                )
