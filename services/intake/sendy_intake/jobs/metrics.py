"""Counts how jobs end."""

from collections.abc import Iterable

from prometheus_client import Counter, Histogram

from sendy_intake.jobs.lifecycle import Job

KINDS = ("transactional", "bulk")
FAILED = Counter("sendy_jobs_failed", "Jobs that failed for good.", ["code"])
ACCEPTANCE_SECONDS = Histogram(
    "sendy_acceptance_seconds",
    "From a job's submission, or its scheduled time, until a provider took it.",
    ["kind"],
    buckets=(0.1, 0.25, 1, 5, 15, 60, 300, 900, 3600, 6 * 3600),
)
# Prometheus sees no increase in a series that is born with its first burst, so each starts at zero.
for _code in (
    "provider_rejected",
    "attempts_exhausted",
    "recipient_suppressed",
    "sender_identity_unavailable",
    "domain_transferred",
    "canceled",
    "expired",
):
    FAILED.labels(_code)
_ACCEPTANCE = {kind == "bulk": ACCEPTANCE_SECONDS.labels(kind) for kind in KINDS}

# By account and name. It is read now and then, which spares each report a look-up.
bulk_streams: set[tuple[str, str]] = set()


def count_endings(jobs: Iterable[Job]) -> None:
    for job in jobs:
        for event in job.unsaved_events:
            if event.type == "job.failed":
                FAILED.labels(event.error_code).inc()
            elif event.type == "job.accepted":
                waited = event.time - max(job.scheduled_at or job.created_at, job.created_at)
                _ACCEPTANCE[(job.account_id, job.stream) in bulk_streams].observe(max(0, waited.total_seconds()))
