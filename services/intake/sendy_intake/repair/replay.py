"""What a published event means for a job whose database has gone back in time. No function here touches a store.

A database that went on working after it lost commits has numbered other events alike. So besides the sequence, two
rules hold: what ended stays ended, and mail that was accepted has left, whatever else was recorded.
"""

import json
from datetime import UTC, datetime
from email.utils import parseaddr

from google.protobuf.timestamp_pb2 import Timestamp

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.delivery import DELIVERY_STATUSES
from sendy_common.fields import is_id, storable
from sendy_common.fields.streams import DEFAULT_STREAM
from sendy_intake.jobs.lifecycle import Event, Job, keepable

_UNFINISHED = ("queued", "processing")


def is_sendys(event: JobEvent) -> bool:
    return (
        all(map(is_id, (event.id, event.email_id, event.account_id)))
        and event.status in (*_UNFINISHED, "accepted", "failed")
        and event.delivery_status in DELIVERY_STATUSES
        and (event.status != "failed" or bool(event.error.code))
    )


def is_news(event: JobEvent, sequence: int, status: str, delivery_status: str) -> bool:
    return event.sequence > sequence or _ends(event, status) or _advances(event, delivery_status)


def _ends(event: JobEvent, status: str) -> bool:
    return status != "accepted" if event.status == "accepted" else event.status == "failed" and status in _UNFINISHED


def _advances(event: JobEvent, delivery_status: str) -> bool:
    return DELIVERY_STATUSES.index(event.delivery_status) > DELIVERY_STATUSES.index(delivery_status)


def revive(event: JobEvent) -> Job:
    """The job as it was before its first event. No event holds its subject or its body."""
    recovery, sender = event.recovery, storable(getattr(event, "from"))
    created_at = _time(event.job_created_at) or event.time.ToDatetime(UTC)
    address = parseaddr(sender)[1]
    return Job(
        id=event.job_id,
        email_id=event.email_id,
        account_id=event.account_id,
        recipient=storable(event.recipient),
        size_bytes=0,
        sender=sender,
        domain=address.rpartition("@")[2].lower(),
        envelope_sender=address,
        subject="",
        message_id=storable(event.message_id),
        idempotency_key=storable(event.idempotency_key),
        tags_json=json.dumps([{"name": tag.name, "value": tag.value} for tag in event.tags], ensure_ascii=False),
        request_id=recovery.request_id,
        scheduled_at=_time(recovery.scheduled_at),
        expires_at=_time(recovery.expires_at),
        created_at=created_at,
        updated_at=created_at,
        read_at=created_at,
        next_attempt_at=created_at,
        to_count=recovery.to_count if recovery.HasField("to_count") else None,
        stream=event.stream or DEFAULT_STREAM,
        template=event.template,
        template_version=event.template_version,
        resend_of=event.resend_of or None,
        api_key_id=event.api_key_id or None,
        key_space=recovery.key_space,
        keyed_fingerprint=recovery.keyed_fingerprint,
    )


def catch_up(job: Job, event: JobEvent) -> None:
    time, is_later = event.time.ToDatetime(UTC), event.sequence > job.sequence
    error_message, detail = (keepable(job, text) for text in (event.error.message, event.detail))
    if _ends(event, job.status) or (is_later and not job.ended_at):
        job.attempts = max(0, event.attempts)
        job.error_code, job.error_message, job.error_cause = event.error.code, error_message, None
        job.lease_token = job.lease_expires_at = job.waits_for = None
        if event.status in _UNFINISHED:
            job.status, job.next_attempt_at = "queued", _time(event.recovery.due_at) or job.next_attempt_at or time
            job.scheduled_at = _time(event.recovery.scheduled_at) or job.scheduled_at
            if event.status == "processing":  # its lease went with the database
                job.next_attempt_at, job.error_code, job.error_message = time, "attempt_interrupted", ""
        else:
            job.status, job.next_attempt_at, job.ended_at = event.status, None, time
    if job.ended_at and _advances(event, job.delivery_status):
        job.delivery_status = event.delivery_status
    job.accepted_late = job.status == "failed" and (job.accepted_late or event.type == "job.accepted_late")
    job.opened_at = job.opened_at or (time if event.type == "job.opened" else None)
    job.clicked_at = job.clicked_at or (time if event.type == "job.clicked" else None)
    if is_later:
        job.sequence, job.updated_at = event.sequence, max(job.updated_at, time)
        states = (event.type, event.status, event.delivery_status, event.error.code, error_message)
        job.unsaved_events.append(Event(job.id, event.sequence, event.id, *states, event.provider, detail, time))


def _time(given: Timestamp) -> datetime | None:
    return given.ToDatetime(UTC) if given.seconds else None
