"""The gauges of the queue."""

from prometheus_client import Gauge

from sendy_common.db.database import Database
from sendy_intake.jobs import metrics
from sendy_intake.search import search_store

GAUGES = {
    "queued": Gauge("sendy_queue_jobs", "Jobs waiting for an attempt."),
    "due": Gauge("sendy_queue_due_jobs", "Queued jobs whose time has come."),
    "processing": Gauge("sendy_queue_processing_jobs", "Jobs in mid-attempt."),
    "unpublished_events": Gauge("sendy_outbox_events", "Events that Kafka does not have yet."),
}
OLDEST_DUE = Gauge("sendy_oldest_due_job_seconds", "How long the oldest due job has been due.", ["kind"])


async def measure(db: Database) -> None:
    metrics.bulk_streams = await search_store.bulk_streams(db)
    figures, oldest = await search_store.queue_figures(db), await search_store.oldest_due_by_kind(db)
    for name, gauge in GAUGES.items():
        gauge.set(figures[name])
    for kind in metrics.KINDS:
        OLDEST_DUE.labels(kind).set(oldest.get(kind, 0))
