"""May this job go? This is the one place that says, and it is asked before every attempt.

It reads nothing but the job and the facts given, and takes the time from `job.read_at`.
"""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from sendy_intake.jobs import lifecycle
from sendy_intake.jobs.lifecycle import Job

StopReason = Literal["purge", "transfer", "leak", "cancel"]


class Stop(NamedTuple):
    """Covers the jobs that an account made before it. They are ordered by counting, since a clock can go back."""

    number: int
    reason: StopReason
    domain: str | None = None  # the one that was transferred
    in_flight: Collection[str] = ()  # a transfer spares these, and a cancel covers only these


class Facts(NamedTuple):
    account_closed: bool = False
    account_paused: bool = False
    stream_paused: bool = False
    key_leaked: bool = False
    may_send_from_domain: bool = True
    stops: Sequence[Stop] = ()


class Obstacle(NamedTuple):
    code: str  # empty if the job only has to wait
    message: str = ""


def obstacle(job: Job, facts: Facts) -> Obstacle | None:
    for stop in facts.stops:
        if job.stops_before < stop.number:
            if stop.reason == "purge":
                return Obstacle("canceled", "An operator canceled all of the account's queued jobs.")
            if stop.reason == "cancel" and job.id in stop.in_flight:
                return Obstacle("canceled", "The job was canceled during an attempt, so it was not tried again.")
            if stop.reason == "transfer" and _went_with(stop, job, facts):
                return Obstacle("domain_transferred", f"{stop.domain} was transferred to another account.")
    if facts.account_closed:
        return Obstacle("canceled", "The account was closed.")
    if facts.key_leaked:
        return Obstacle("canceled", "The API key that sent it, or one that this key came from, was reported as leaked.")
    if job.expires_at and job.expires_at <= job.read_at:
        return Obstacle("expired", "The job was still queued at its `expires_at`.")
    if not job.recipient:
        return Obstacle("canceled", "The recipient was erased.")
    if facts.account_paused or facts.stream_paused:
        return Obstacle("")
    if not facts.may_send_from_domain:
        message = f"{job.domain} was deleted, lost its verification, changed owner or is no longer shared."
        return Obstacle("sender_identity_unavailable", message)
    return None


def clear(job: Job, facts: Facts) -> bool:
    """Whether an attempt may start. Fails a queued job that can never go."""
    found = obstacle(job, facts)
    if found and found.code:
        lifecycle.stop(job, found.code, found.message)
    return found is None and job.status == "queued"


def _went_with(transfer: Stop, job: Job, facts: Facts) -> bool:
    """A subdomain that the account has by another right stays."""
    lost_subdomain = job.domain.endswith(f".{transfer.domain}") and not facts.may_send_from_domain
    return (job.domain == transfer.domain or lost_subdomain) and job.id not in transfer.in_flight
