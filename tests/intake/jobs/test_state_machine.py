"""The job state machine, on a clock that the test moves."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy.intake.v1 import internal_pb2 as pb
from sendy_intake.jobs import clearance, lifecycle
from sendy_intake.jobs.clearance import Facts, Stop
from sendy_intake.jobs.lifecycle import Job, RetryPolicy

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
POLICY = RetryPolicy(5, 12)


def queued_job(scheduled_at=None, expires_at=None):
    texts = ("id", "email_id", "account_id", "recipient", "sender", "domain", "envelope_sender", "subject")
    job = Job(
        **{name: name for name in (*texts, "message_id", "idempotency_key", "tags_json", "request_id")},
        **dict.fromkeys(("created_at", "updated_at", "read_at"), START),
        size_bytes=1,
        scheduled_at=scheduled_at,
        expires_at=expires_at,
    )
    lifecycle.enqueue(job)
    return job


def attempt(job, token="token"):
    job.read_at = job.next_attempt_at
    lifecycle.start_attempt(job, token, timedelta(minutes=1))


def report(job, verdict, token="token"):
    lifecycle.report(job, pb.AttemptReport(token=token, verdict=verdict, error={"code": "said"}), POLICY)


@given(st.integers(1, 2000))
def test_the_delay_triples_up_to_six_hours_with_a_fifth_of_jitter(attempts):
    middle = min(5 * 3 ** (attempts - 1), 6 * 3600)
    delays = [POLICY.delay(attempts).total_seconds() for _ in range(200)]
    assert 0.8 * middle <= min(delays) < 0.9 * middle and 1.1 * middle < max(delays) <= 1.2 * middle


def test_twelve_attempts_span_about_a_day_and_then_the_job_fails():
    job = queued_job()
    while job.status == "queued":
        attempt(job)
        report(job, pb.VERDICT_RETRY)

    assert (job.attempts, job.error_code) == (12, "attempts_exhausted")
    assert 18 * HOUR < job.ended_at - START < 28 * HOUR


def test_a_job_expires_at_its_time_and_only_while_queued():
    waiting, under_way = queued_job(expires_at=START + HOUR), queued_job(expires_at=START + HOUR)
    attempt(under_way)
    for now, status in ((START + HOUR - timedelta(microseconds=1), "queued"), (START + HOUR, "failed")):
        for job in (waiting, under_way):
            job.read_at = now
            clearance.clear(job, Facts())
        assert (waiting.status, under_way.status) == (status, "processing")


def test_after_an_interruption_only_acceptance_counts_from_the_old_lease():
    job = queued_job()
    attempt(job, "old")
    lifecycle.interrupt(job, POLICY)
    attempt(job, "new")

    report(job, pb.VERDICT_FAILED, "old")
    assert job.status == "processing"
    report(job, pb.VERDICT_ACCEPTED, "old")
    assert (job.status, job.attempts) == ("accepted", 2)


def test_rescheduling_moves_only_a_job_that_has_had_no_attempt():
    fresh, tried = queued_job(scheduled_at=START + HOUR), queued_job()
    attempt(tried)
    report(tried, pb.VERDICT_RETRY)
    for job in (fresh, tried, fresh):
        lifecycle.reschedule(job, START + 2 * HOUR)

    assert (fresh.next_attempt_at, fresh.sequence) == (START + 2 * HOUR, 2)
    assert tried.next_attempt_at < START + HOUR


@given(st.lists(st.sampled_from([*pb.Verdict.keys()[1:], "attempt", "interrupt", "cancel", "bounced", "delivered"])))
def test_a_job_ends_once_and_every_change_has_its_event(steps):
    job = queued_job()
    for step in steps:
        if step.startswith("VERDICT"):
            report(job, step)
        elif step in ("bounced", "delivered"):
            lifecycle.record_feedback(job, step, "")
        elif step == "cancel":
            lifecycle.cancel(job)
        elif (step, job.status) == ("attempt", "queued"):
            attempt(job)
        elif (step, job.status) == ("interrupt", "processing"):
            lifecycle.interrupt(job, POLICY)
        last = job.unsaved_events[-1]
        assert (last.status, last.delivery_status) == (job.status, job.delivery_status)

    assert [event.sequence for event in job.unsaved_events] == list(range(1, job.sequence + 1))
    endings = [event.type for event in job.unsaved_events if event.type in ("job.accepted", "job.failed")]
    assert endings == ([f"job.{job.status}"] if job.ended_at else [])


@pytest.mark.parametrize(
    ("facts", "ends"),
    [
        (Facts(), "goes"),
        (Facts(account_paused=True), "waits"),
        (Facts(account_paused=True, may_send_from_domain=False), "waits"),
        (Facts(account_paused=True, account_closed=True), "canceled"),
        (Facts(key_leaked=True), "canceled"),
        (Facts(may_send_from_domain=False), "sender_identity_unavailable"),
        (Facts(stops=[Stop(1, "purge")]), "goes"),
        (Facts(stops=[Stop(2, "purge")]), "canceled"),
        (Facts(stops=[Stop(2, "leak")]), "goes"),
        (Facts(stops=[Stop(2, "transfer", "a.b.example")]), "domain_transferred"),
        (Facts(stops=[Stop(2, "transfer", "a.b.example", {"id"})]), "goes"),
        (Facts(stops=[Stop(2, "transfer", "b.example")]), "goes"),
        (Facts(stops=[Stop(2, "transfer", "b.example")], may_send_from_domain=False), "domain_transferred"),
    ],
)
def test_whether_a_job_that_was_made_after_the_first_stop_may_go(facts, ends):
    job = queued_job()
    job.stops_before, job.domain = 1, "a.b.example"
    assert ("goes" if clearance.clear(job, facts) else job.error_code or "waits") == ends
