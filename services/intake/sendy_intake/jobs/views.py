"""Jobs as callers and consumers see them."""

import json
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from sendy.common.v1.types_pb2 import JobError, Tag
from sendy.intake.v1 import emails_pb2, jobs_pb2
from sendy_common.fields import timestamp
from sendy_intake.jobs.lifecycle import Event, Job

_STATUS_ORDER = ("queued", "processing", "accepted", "failed")


def job_view(job: Job) -> jobs_pb2.Job:
    view = jobs_pb2.Job(
        id=job.id,
        email_id=job.email_id,
        account_id=job.account_id,
        recipient=job.recipient,
        status=job.status,
        delivery_status=job.delivery_status,
        attempts=job.attempts,
        error=_error(job),
        idempotency_key=job.idempotency_key,
        message_id=job.message_id,
        tags=_tags(job),
        subject=job.subject,
        next_attempt_at=timestamp(job.next_attempt_at),
        created_at=timestamp(job.created_at),
        ended_at=timestamp(job.ended_at),
        expires_at=timestamp(job.expires_at),
    )
    setattr(view, "from", job.sender)
    return view


def email_views(jobs: Sequence[Job], *, replayed: bool = False) -> list[emails_pb2.Email]:
    return [_email_view(list(group), replayed) for _, group in groupby(jobs, attrgetter("email_id"))]


def _email_view(jobs: list[Job], replayed: bool) -> emails_pb2.Email:
    first = jobs[0]
    view = emails_pb2.Email(
        id=first.email_id,
        status=min((job.status for job in jobs), key=_STATUS_ORDER.index),
        replayed=replayed,
        subject=first.subject,
        jobs=map(job_view, jobs),
        idempotency_key=first.idempotency_key,
        message_id=first.message_id,
        tags=_tags(first),
        created_at=timestamp(first.created_at),
        scheduled_at=timestamp(first.scheduled_at),
        expires_at=timestamp(first.expires_at),
    )
    setattr(view, "from", first.sender)
    return view


def timeline_entry(event: Event) -> jobs_pb2.TimelineEntry:
    return jobs_pb2.TimelineEntry(
        id=event.id,
        type=event.type,
        sequence=event.sequence,
        status=event.status,
        delivery_status=event.delivery_status,
        error=_error(event),
        provider=event.provider,
        detail=event.detail,
        time=timestamp(event.time),
    )


def _error(source: Job | Event) -> JobError | None:
    return JobError(code=source.error_code, message=source.error_message) if source.error_code else None


def _tags(job: Job) -> list[Tag] | None:
    return None if job.tags_json == "[]" else [Tag(**tag) for tag in json.loads(job.tags_json)]
