"""What a job remembers of refusals, and the jobs that wait for something to come back."""

from datetime import timedelta

import pytest

from sendy.intake.v1 import internal_pb2 as pb
from sendy_intake.jobs import lifecycle, store
from sendy_intake.jobs.lifecycle import RetryPolicy
from sendy_intake.jobs.queue_servicer import Dispatching
from tests.intake.jobs.test_state_machine import POLICY, START, attempt, queued_job
from tests.support.queue import LEASE, open_queue


def refuse(job, verdict=pb.VERDICT_RETRY, code="provider_unavailable", **facts):
    attempt(job)
    lifecycle.report(job, pb.AttemptReport(token="token", verdict=verdict, error={"code": code}, **facts), POLICY)


@pytest.mark.parametrize(
    ("took_mail", "ends"),
    [
        (lambda job: 0, (3, "provider_rejected")),
        (lambda job: 0 if job.attempts >= 6 else None, (7, "provider_rejected")),
        (lambda job: (job.next_attempt_at - START).total_seconds() + 1, (12, "attempts_exhausted")),
        (lambda job: None, (12, "attempts_exhausted")),
    ],
    ids=["all along", "later", "only before", "never"],
)
def test_an_unclear_refusal_is_final_the_third_time_if_other_mail_was_taken_since_the_first(took_mail, ends):
    job = queued_job()
    while job.status == "queued":
        refuse(job, unclear=True, took_mail_seconds_before=took_mail(job))
    assert (job.attempts, job.error_code) == ends


def test_a_providers_limit_uses_up_no_attempts_for_three_days():
    job = queued_job()
    for _ in range(40):
        refuse(job, spared=True, waits_for=["relay"])
        lifecycle.resume(job)
    refuse(job)
    assert (job.status, job.attempts) == ("queued", 41)

    while job.status == "queued":
        refuse(job, spared=True)
    assert job.error_code == "attempts_exhausted" and job.ended_at - START > timedelta(days=3)


def test_a_job_that_cannot_be_checked_waits_with_growing_delays_and_uses_no_attempts():
    job, delays = queued_job(), []
    for _ in range(500):
        refuse(job, pb.VERDICT_HANDED_BACK, "suppression_check_unavailable")
        delays.append((job.next_attempt_at - job.read_at).total_seconds())

    assert (job.status, job.attempts, job.error_code) == ("queued", 0, "suppression_check_unavailable")
    assert 4 <= delays[0] < delays[3] < delays[-1] == 300


@pytest.mark.anyio
async def test_only_the_jobs_that_waited_for_a_provider_are_due_when_it_is_back(postgres, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_JOBS", 2)
    async with open_queue(postgres) as rig:
        rig.outcomes.policy = RetryPolicy(base_seconds=3600, max_attempts=12)
        account, waiting = await rig.account(), {}
        for names in (("first", "second"), ("first",), ()):
            waiting[names] = await rig.add(account, 3)
            await rig.report(await rig.lease(), pb.VERDICT_RETRY, waits_for=names)
        assert not (await rig.lease()).jobs

        dispatching = Dispatching(rig.queue, rig.outcomes, LEASE)
        answers = [await dispatching.resume(pb.ResumeRequest(name="second"), None) for _ in range(2)]
        assert [answer.more for answer in answers] == [True, False]
        assert {job.id for job in (await rig.lease()).jobs} == set(waiting["first", "second"])
