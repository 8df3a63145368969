"""The job state machine. Every change to a job is one of these functions, and each records its event.

They touch nothing but the job given, and take the time from `job.read_at`.
"""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.delivery import DELIVERY_STATUSES
from sendy_common.fields import new_id, storable
from sendy_common.fields.streams import DEFAULT_STREAM

MAX_DELAY_SECONDS = 6 * 3600
JITTER = 0.2
OUTCOME_UNKNOWN = "outcome_unknown"
NEVER = datetime(9999, 1, 1, tzinfo=UTC)
UNCLEAR_REFUSALS_TO_FAIL = 3
# Longer than a daily quota or a weekend lasts. After this every attempt counts, so that each job ends.
SPARE_ATTEMPTS_FOR = timedelta(days=3)
MAX_UNTRIED_DELAY = timedelta(minutes=5)


@dataclass(slots=True)
class Event:
    job_id: str
    sequence: int
    id: str
    type: str
    status: str
    delivery_status: str
    error_code: str
    error_message: str
    provider: str
    detail: str
    time: datetime


@dataclass(slots=True)
class Job:
    """A job with the facts of its email."""

    id: str
    email_id: str
    account_id: str
    recipient: str  # empty once erased
    size_bytes: int
    sender: str  # empty once its email is erased, even if that was for another recipient
    domain: str
    envelope_sender: str
    subject: str
    message_id: str
    idempotency_key: str
    tags_json: str
    request_id: str
    scheduled_at: datetime | None
    expires_at: datetime | None
    created_at: datetime
    updated_at: datetime
    read_at: datetime  # by the database's clock, the only one that all replicas share
    to_count: int | None = None  # how many of the email's jobs are `to`, if not all
    stream: str = DEFAULT_STREAM
    template: str = ""  # its name when the email was sent
    template_version: int = 0
    resend_of: str | None = None  # the job whose message it sends again
    api_key_id: str | None = None  # None on jobs from before keys were recorded
    stops_before: int = 0  # how many stops the account had had when the job was made
    status: str = "queued"
    delivery_status: str = "unknown"
    attempts: int = 0
    spared_attempts: int = 0  # those that do not count towards the limit
    unclear_refusals: int = 0
    first_unclear_at: datetime | None = None
    waits_for: list[str] | None = None  # while queued: the providers whose return makes it due
    sequence: int = 0
    error_code: str = ""
    error_message: str = ""
    error_cause: str | None = None
    accepted_late: bool = False
    lease_token: str | None = None
    lease_expires_at: datetime | None = None
    next_attempt_at: datetime | None = None
    ended_at: datetime | None = None
    opened_at: datetime | None = None
    clicked_at: datetime | None = None
    key_space: str = ""  # this and the next are known only as it is made, for its first event
    keyed_fingerprint: bytes = b""
    unsaved_events: list[Event] = field(default_factory=list)


@dataclass(frozen=True)
class RetryPolicy:
    base_seconds: float
    max_attempts: int

    def delay(self, attempts: int) -> timedelta:
        seconds = min(self.base_seconds * 3 ** min(attempts - 1, 40), MAX_DELAY_SECONDS)
        return timedelta(seconds=seconds * random.uniform(1 - JITTER, 1 + JITTER))


def enqueue(job: Job) -> None:
    job.next_attempt_at = max(job.scheduled_at or job.read_at, job.read_at)
    _record(job, "job.queued")


def reschedule(job: Job, at: datetime) -> None:
    """Moves a job that has had no attempt, and leaves any other."""
    if job.status == "queued" and not job.attempts and job.scheduled_at != at:
        job.scheduled_at = at
        job.next_attempt_at = max(at, job.read_at)
        _record(job, "job.queued", detail="Rescheduled.")


def retry_now(job: Job) -> None:
    """Moves a job that waits for a retry, and leaves any other."""
    if job.error_code and job.next_attempt_at and job.next_attempt_at > job.read_at:
        job.next_attempt_at = max(job.scheduled_at or job.read_at, job.read_at)
        if job.error_code == OUTCOME_UNKNOWN:
            job.error_code = job.error_message = ""
        _record(job, "job.retrying", detail="Asked to try again now.")


def await_choice(job: Job) -> None:
    """For an unfinished job of which a restore may have lost the end. It waits for `retry_now` or `cancel`."""
    if not job.ended_at:
        _move(job, "queued")
        job.next_attempt_at = NEVER
        _set_error(job, OUTCOME_UNKNOWN, "The database went back in time, and this may have been sent since.")
        _record(job, "job.retrying")


def resume(job: Job) -> None:
    """For a queued job whose `waits_for` has come back."""
    job.next_attempt_at, job.waits_for = job.read_at, None
    _record(job, "job.retrying", detail="What it waited for is back, so it is due now.")


def start_attempt(job: Job, token: str, lease: timedelta) -> None:
    _move(job, "processing")
    job.attempts += 1
    job.lease_token, job.lease_expires_at = token, job.read_at + lease
    _record(job, "job.processing")


def stop(job: Job, code: str, message: str) -> None:
    """Fails a job that is queued, and leaves any other."""
    if job.status == "queued":
        _fail(job, code, message)


def cancel(job: Job) -> None:
    stop(job, "canceled", "The job was canceled while it was queued.")


def interrupt(job: Job, policy: RetryPolicy) -> None:
    """For a job whose lease has run out."""
    message = "The dispatcher went silent during the attempt, so the message may have been sent."
    _retry(job, policy, "attempt_interrupted", message)


def report(job: Job, outcome: pb.AttemptReport, policy: RetryPolicy) -> None:
    provider, reply = outcome.provider, outcome.reply
    if outcome.verdict == pb.VERDICT_ACCEPTED:
        # The mail has left, so this counts whoever has the lease now.
        _accept(job, provider, reply)
    elif job.lease_token != outcome.token:
        return
    elif outcome.verdict == pb.VERDICT_RETRY:
        _retry_unless_final(job, outcome, policy)
    elif outcome.verdict == pb.VERDICT_FAILED:
        job.error_cause = outcome.error.cause or None
        _fail(job, outcome.error.code, outcome.error.message, provider, reply)
    else:
        _take_back(job, outcome, policy)
    if outcome.delivery_status and job.ended_at:
        _advance(job, outcome.delivery_status, provider, reply)


def record_feedback(job: Job, delivery_status: str, detail: str, provider: str = "") -> None:
    if not job.ended_at:
        _accept(job, provider, "A delivery event shows that the provider took the message.")
    _advance(job, delivery_status, provider, detail)


def record_unsubscribe(job: Job, event_id: str) -> None:
    """Changes neither status. The caller chooses the event's id, to know it again."""
    _record(job, "job.unsubscribed")
    job.unsaved_events[-1].id = event_id


def record_open(job: Job) -> None:
    if not job.opened_at and _can_be_read(job):
        job.opened_at = job.read_at
        _record(job, "job.opened")


def record_click(job: Job, site: str) -> None:
    if not job.clicked_at and _can_be_read(job):
        job.clicked_at = job.read_at
        _record(job, "job.clicked", detail=site)


def _can_be_read(job: Job) -> bool:
    """Mail that has had no attempt can only have been seen by its sender. Of an erased recipient nothing is kept."""
    return bool(job.recipient and (job.attempts or job.status == "accepted"))


def _accept(job: Job, provider: str, reply: str) -> None:
    if not job.ended_at:
        _move(job, "accepted")
        job.error_code = job.error_message = ""
        _record(job, "job.accepted", provider, reply)
    elif job.status == "failed" and not job.accepted_late:
        job.accepted_late = True
        _record(job, "job.accepted_late", provider, reply)


def _take_back(job: Job, outcome: pb.AttemptReport, policy: RetryPolicy) -> None:
    _move(job, "queued")
    job.attempts -= 1
    job.next_attempt_at = job.read_at
    if outcome.error.code:
        # There is no count of attempts for the delay to grow with, so it grows with the job's age.
        job.next_attempt_at += min(max(_age(job), policy.delay(1)), MAX_UNTRIED_DELAY)
        job.waits_for = list(outcome.waits_for) or None
        _set_error(job, outcome.error.code, outcome.error.message)
    _record(job, "job.retrying", detail="Handed back untried, so the attempt does not count.")


def _retry_unless_final(job: Job, outcome: pb.AttemptReport, policy: RetryPolicy) -> None:
    if outcome.unclear:
        job.unclear_refusals += 1
        job.first_unclear_at = job.first_unclear_at or job.read_at
        # Counted from the start of the attempt, so that a late report does not make that mail seem newer.
        took_mail_since = (
            outcome.HasField("took_mail_seconds_before")
            and job.updated_at - timedelta(seconds=outcome.took_mail_seconds_before) > job.first_unclear_at
        )
        if job.unclear_refusals >= UNCLEAR_REFUSALS_TO_FAIL and took_mail_since:
            _fail(job, "provider_rejected", outcome.error.message, outcome.provider, outcome.reply)
            return
    if outcome.spared and _age(job) < SPARE_ATTEMPTS_FOR:
        job.spared_attempts += 1
    _retry(job, policy, outcome.error.code, outcome.error.message, outcome.provider, outcome.reply)
    if job.status == "queued":
        job.waits_for = list(outcome.waits_for) or None


def _age(job: Job) -> timedelta:
    return job.read_at - max(job.scheduled_at or job.created_at, job.created_at)


def _retry(job: Job, policy: RetryPolicy, code: str, message: str, provider: str = "", reply: str = "") -> None:
    if job.attempts - job.spared_attempts >= policy.max_attempts:
        message = f"Gave up after {job.attempts} attempts. The last error was {code}: {message}"
        _fail(job, "attempts_exhausted", message, provider, reply)
        return
    _move(job, "queued")
    job.next_attempt_at = job.read_at + policy.delay(job.attempts)
    _set_error(job, code, message)
    _record(job, "job.retrying", provider, reply)


def _fail(job: Job, code: str, message: str, provider: str = "", reply: str = "") -> None:
    _move(job, "failed")
    _set_error(job, code, message)
    _record(job, "job.failed", provider, reply)


def _advance(job: Job, delivery_status: str, provider: str, detail: str) -> None:
    if DELIVERY_STATUSES.index(delivery_status) > DELIVERY_STATUSES.index(job.delivery_status):
        job.delivery_status = delivery_status
        _record(job, f"job.{delivery_status}", provider, detail)


def _move(job: Job, status: str) -> None:
    job.status = status
    job.lease_token = job.lease_expires_at = job.next_attempt_at = job.waits_for = None
    job.ended_at = job.read_at if status in ("accepted", "failed") else None


def _set_error(job: Job, code: str, message: str) -> None:
    job.error_code, job.error_message = code, keepable(job, message)


def keepable(job: Job, text: str) -> str:
    """Providers quote the address, so no job of an erased email keeps their words."""
    return storable(text) if text and job.recipient and job.sender else ""


def _record(job: Job, type: str, provider: str = "", detail: str = "") -> None:
    job.sequence += 1
    job.updated_at = job.read_at
    job.unsaved_events.append(
        Event(
            job.id,
            job.sequence,
            new_id(),
            type,
            job.status,
            job.delivery_status,
            job.error_code,
            job.error_message,
            provider,
            keepable(job, detail),
            job.read_at,
        )
    )
