"""Jobs as callers see them."""

import asyncio
import json
from collections.abc import Callable, MutableSequence, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from sendy.common.v1.types_pb2 import JobError
from sendy.intake.v1 import emails_pb2, jobs_pb2
from sendy_common.fields import timestamp
from sendy_intake.jobs.lifecycle import Event, Job

# Every job repeats its email's subject and tags, which in a full batch can come to hundreds of megabytes.
# No single email reaches this.
MAX_REPEATED_BYTES = 8 * 1024 * 1024
_NOT_REPEATED = "To keep this reply small, its jobs do not repeat the email's `subject` and `tags`."

_STATUS_ORDER = ("queued", "processing", "accepted", "failed")
_EVENT_OF_DELIVERY = {"unknown": "sent", "delayed": "delivery_delayed", "soft_bounced": "bounced"}
_EVENT_OF_FAILURE = {"canceled": "canceled", "recipient_suppressed": "suppressed"}


def job_view(job: Job, *, whole: bool = True) -> jobs_pb2.Job:
    view = jobs_pb2.Job(
        id=job.id,
        email_id=job.email_id,
        account_id=job.account_id,
        stream=job.stream,
        template=job.template,
        template_version=job.template_version,
        resend_of=job.resend_of,
        api_key_id=job.api_key_id or "",
        recipient=job.recipient,
        status=job.status,
        delivery_status=job.delivery_status,
        attempts=job.attempts,
        error=_error(job, job.error_cause),
        idempotency_key=job.idempotency_key,
        message_id=job.message_id,
        next_attempt_at=timestamp(job.next_attempt_at),
        created_at=timestamp(job.created_at),
        ended_at=timestamp(job.ended_at),
        opened_at=timestamp(job.opened_at),
        clicked_at=timestamp(job.clicked_at),
        expires_at=timestamp(job.expires_at),
    )
    setattr(view, "from", job.sender)
    if whole:
        view.subject = job.subject
        _add_tags(view, job)
    return view


def email_view(jobs: Sequence[Job], *, whole: bool = True) -> emails_pb2.Email:
    """Takes the jobs of one email."""
    first = jobs[0]
    view = emails_pb2.Email(
        id=first.email_id,
        status=min((job.status for job in jobs), key=_STATUS_ORDER.index),
        last_event=_last_event(max(jobs, key=attrgetter("updated_at"))),
        to=[job.recipient for job in jobs[: first.to_count] if job.recipient],
        subject=first.subject,
        stream=first.stream,
        template=first.template,
        template_version=first.template_version,
        jobs=[job_view(job, whole=whole) for job in jobs],
        idempotency_key=first.idempotency_key,
        message_id=first.message_id,
        created_at=timestamp(first.created_at),
        scheduled_at=timestamp(first.scheduled_at),
        expires_at=timestamp(first.expires_at),
        warnings=None if whole else [_NOT_REPEATED],
    )
    setattr(view, "from", first.sender)
    _add_tags(view, first)
    return view


async def add_email_views(views: MutableSequence[emails_pb2.Email], jobs: Sequence[Job]) -> None:
    """Takes each email's jobs together, and lets other calls run between emails."""
    emails = [list(group) for _, group in groupby(jobs, attrgetter("email_id"))]
    repeated = sum(len(each) * len((each[0].subject + each[0].tags_json).encode()) for each in emails)
    for each in emails:
        views.append(email_view(each, whole=repeated <= MAX_REPEATED_BYTES))
        await asyncio.sleep(0)


def _last_event(job: Job) -> str:
    if job.status == "accepted" or job.delivery_status != "unknown":
        return _EVENT_OF_DELIVERY.get(job.delivery_status, job.delivery_status)
    if job.status == "failed":
        return _EVENT_OF_FAILURE.get(job.error_code, "failed")
    return "scheduled" if not job.attempts and job.scheduled_at and job.scheduled_at > job.read_at else "queued"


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


def _error(source: Job | Event, cause: str | None = None) -> JobError | None:
    return JobError(code=source.error_code, message=source.error_message, cause=cause) if source.error_code else None


def _add_tags(view: jobs_pb2.Job | emails_pb2.Email, job: Job) -> None:
    if job.tags_json != "[]":
        view.MergeFromString(_tags_field(view.DESCRIPTOR, job.tags_json))


@lru_cache(maxsize=256)
def _tags_field(kind: Descriptor, tags_json: str) -> bytes:
    """An email's jobs share its tags, and parsing these bytes is far cheaper than building each tag again."""
    make: Callable[..., Message] = GetMessageClass(kind)
    return make(tags=json.loads(tags_json)).SerializeToString()
