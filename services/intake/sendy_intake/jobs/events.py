"""A job's events as Kafka carries them, and how they are packed into rows of the outbox."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import msgspec

from sendy.common.v1.types_pb2 import JobError
from sendy.events.v1.events_pb2 import JobEvent, Recovery
from sendy_common.fields import timestamp
from sendy_intake.jobs.lifecycle import Event, Job

ROW_EVENTS = 100
ROW_BYTES = 256 * 1024


class OutboxRow(NamedTuple):
    account_id: str
    events: list[bytes]


def outbox_rows(jobs: Iterable[Job]) -> list[OutboxRow]:
    """The jobs' unsaved events in order, each account's in rows of its own."""
    rows: list[OutboxRow] = []
    filling: dict[str, tuple[OutboxRow, int]] = {}
    for account_id, event in _serialised(jobs):
        row, size = filling.get(account_id, (None, 0))
        if row is None or len(row.events) == ROW_EVENTS or size >= ROW_BYTES:
            row, size = OutboxRow(account_id, []), 0
            rows.append(row)
        row.events.append(event)
        filling[account_id] = row, size + len(event)
    return rows


def _serialised(jobs: Iterable[Job]) -> Iterator[tuple[str, bytes]]:
    # Serialised protobuf messages merge when they are joined, so an email's long texts are encoded once.
    texts = cache(_long_texts)
    for job in jobs:
        for event in job.unsaved_events:
            yield job.account_id, _without_texts(job, event).SerializeToString() + texts(job.sender, job.tags_json)


def _long_texts(sender: str, tags_json: str) -> bytes:
    texts = JobEvent(tags=msgspec.json.decode(tags_json))
    setattr(texts, "from", sender)
    return texts.SerializeToString()


def _without_texts(job: Job, event: Event) -> JobEvent:
    return JobEvent(
        id=event.id,
        type=event.type,
        job_id=job.id,
        email_id=job.email_id,
        account_id=job.account_id,
        sequence=event.sequence,
        recipient=job.recipient,
        status=event.status,
        delivery_status=event.delivery_status,
        error=JobError(code=event.error_code, message=event.error_message) if event.error_code else None,
        idempotency_key=job.idempotency_key,
        message_id=job.message_id,
        time=timestamp(event.time),
        attempts=job.attempts,
        stream=job.stream,
        template=job.template,
        template_version=job.template_version,
        resend_of=job.resend_of,
        api_key_id=job.api_key_id or "",
        provider=event.provider,
        detail=event.detail,
        job_created_at=timestamp(job.created_at),
        recovery=_recovery(job, event) if event.status == "queued" else None,
    )


def _recovery(job: Job, event: Event) -> Recovery:
    due_at, scheduled_at = timestamp(job.next_attempt_at), timestamp(job.scheduled_at)
    if event.sequence > 1:
        return Recovery(due_at=due_at, scheduled_at=scheduled_at)
    return Recovery(
        due_at=due_at,
        scheduled_at=scheduled_at,
        expires_at=timestamp(job.expires_at),
        key_space=job.key_space,
        keyed_fingerprint=job.keyed_fingerprint,
        request_id=job.request_id,
        to_count=job.to_count,
    )
