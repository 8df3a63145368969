"""A job that is rebuilt from its events is the job that made them."""

import copy
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from sendy.common.v1.types_pb2 import JobError
from sendy.events.v1.events_pb2 import JobEvent
from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.fields import new_id, timestamp
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs.events import outbox_rows
from sendy_intake.repair import replay

POLICY = lifecycle.RetryPolicy(base_seconds=5, max_attempts=3)
COMPARED = ("status", "delivery_status", "attempts", "sequence", "error_code", "ended_at", "next_attempt_at")


def attempt(verdict):
    def run(job):
        if job.status == "queued":
            lifecycle.start_attempt(job, "token", timedelta(minutes=1))
            yield
        report = pb.AttemptReport(token="token", verdict=verdict, error=JobError(code="provider_unavailable"))
        lifecycle.report(job, report, POLICY)
        yield

    return run


def at_once(rule):
    return lambda job: [rule(job)]


STEPS = st.lists(
    st.sampled_from(
        [
            *map(attempt, (pb.VERDICT_RETRY, pb.VERDICT_FAILED, pb.VERDICT_ACCEPTED)),
            at_once(lifecycle.cancel),
            at_once(lifecycle.retry_now),
            at_once(lifecycle.await_choice),
            at_once(lambda job: lifecycle.reschedule(job, job.read_at + timedelta(days=1))),
            at_once(lambda job: lifecycle.record_feedback(job, "delivered", "")),
            at_once(lambda job: lifecycle.record_feedback(job, "complained", "")),
        ]
    ),
    max_size=8,
)


def new_job():
    made = timestamp(datetime(2027, 1, 1, tzinfo=UTC))
    first = JobEvent(job_id=new_id(), email_id=new_id(), account_id=new_id(), recipient="a@b.example", time=made)
    return replay.revive(first)


def live(job, steps):
    """Returns its events, and the job as each commit left it."""
    events, commits = [], []
    for step in steps:
        for _ in step(job):
            events += (JobEvent.FromString(each) for row in outbox_rows([job]) for each in row.events)
            job.unsaved_events.clear()
            job.read_at += timedelta(seconds=1)
            commits.append(copy.deepcopy(job))
    return events, commits


def mend(job, events):
    for event in events:
        assert replay.is_sendys(event)
        if replay.is_news(event, job.sequence, job.status, job.delivery_status):
            replay.catch_up(job, event)
    return job


@given(STEPS, st.data())
def test_from_any_backup_and_with_any_repeats_the_job_comes_out_as_it_was(steps, data):
    job = new_job()
    events, commits = live(job, [at_once(lifecycle.enqueue), *steps])
    repeats = data.draw(st.lists(st.sampled_from(events), max_size=3))
    for restored in (replay.revive(events[0]), *commits):
        mend(restored, events + repeats)
        for name in (*COMPARED, "accepted_late", "scheduled_at"):
            assert getattr(restored, name) == getattr(job, name), name


@given(STEPS, STEPS)
def test_when_the_database_went_on_without_its_lost_commits_what_ended_stays_ended(lost_steps, later_steps):
    lost = new_job()
    lifecycle.enqueue(lost)
    survivor = copy.deepcopy(lost)
    lost_events, later_events = live(lost, lost_steps)[0], live(survivor, later_steps)[0]
    statuses = {lost.status, survivor.status}
    mend(survivor, lost_events + later_events)
    assert survivor.status == next(each for each in ("accepted", "failed", "queued") if each in statuses)
    assert not any(replay.is_news(e, survivor.sequence, survivor.status, survivor.delivery_status) for e in lost_events)
