"""Outages, limits and the return from them, in virtual time."""

import asyncio
import itertools
from collections import Counter

import pytest

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.errors import unavailable
from tests.dispatcher.scenes import QUOTA, TWO, attempts, gauge, in_virtual_time, raises
from tests.support.dispatching import PROBE_SECONDS, Rig, now, until


@in_virtual_time
async def test_an_outage_costs_one_attempt_a_period_and_shows_on_the_gauge():
    rig = Rig()
    rig.relay.answer = lambda _: QUOTA
    few, many = rig.intake.queue("few", 3), rig.intake.queue("many", 1000)
    await asyncio.sleep(2)
    before = attempts(few + many)

    await asyncio.sleep(100 * PROBE_SECONDS)
    assert before <= 50 and 70 <= attempts(few + many) - before <= 100
    assert max(job.attempts for job in few + many) == 1
    assert (gauge("sendy_provider_circuit_open"), rig.outlets[0].state) == (1, "down")
    rig.relay.answer = lambda _: None
    await rig.all_become("accepted", few + many, PROBE_SECONDS + 5)
    assert (gauge("sendy_provider_circuit_open"), rig.outlets[0].state) == (0, "up")


@in_virtual_time
async def test_a_probe_that_hangs_or_bounces_neither_closes_the_circuit_nor_keeps_it_open():
    rig = Rig()
    rig.relay.answer = lambda _: QUOTA
    jobs = rig.intake.queue("a", 200)
    await asyncio.sleep(2)

    answers = itertools.chain([("RCPT", "550 5.1.1 No such user"), asyncio.sleep(10**6)], itertools.repeat(None))
    rig.relay.answer = lambda _: next(answers)
    await until(lambda: any(job.status == "failed" for job in jobs), 2 * PROBE_SECONDS)
    assert rig.outlets[0].state == "down"
    await until(lambda: sum(job.status == "accepted" for job in jobs) == 198, 3 * PROBE_SECONDS)


@pytest.mark.parametrize(
    "answer",
    [
        ("RCPT", "450 4.2.1 You have hit the rate limit for this mailbox"),
        ("RCPT", "450 <x@throttle.example.org>: Greylisted"),
        ("RCPT", "421 4.7.0 Too many messages, slow down"),
        ("MAIL", "450 4.1.8 <hi@example.com>: Sender address rejected: Domain not found"),
        ("DATA", "554 5.2.252 SendAsDenied; a@example.com not allowed to send as hi@example.com"),
    ],
)
@in_virtual_time
async def test_replies_to_one_account_never_count_against_the_provider(answer):
    rig = Rig()
    rig.relay.answer = lambda job: answer if job.account_id == "refused" else None
    refused = rig.intake.queue("refused", 300, to="x@throttle.example.org")
    await asyncio.sleep(3)

    assert rig.outlets[0].state == "up" and not any(job.status == "failed" for job in refused)
    await rig.all_become("accepted", rig.intake.queue("other"), 1.2)


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize("reply", ["550 Too many requests, see the headers", "554 5.7.1 Limit reached"])
@in_virtual_time
async def test_a_burst_gets_through_a_rate_limit_without_using_up_attempts(stage, reply):
    rig, by_second = Rig(), Counter()
    rig.relay.seconds = 0.002

    async def ten_a_second(_):
        by_second[int(now())] += 1
        return (stage, reply) if by_second[int(now())] > 10 else await asyncio.sleep(0.05)

    rig.relay.answer = ten_a_second
    jobs = rig.intake.queue("a", 300)
    await rig.all_become("accepted", jobs, 240)
    counted = [[each for each in job.reports if each.verdict == pb.VERDICT_RETRY and not each.spared] for job in jobs]
    assert max(map(len, counted)) <= 2 and rig.relay.tries < 6 * len(jobs)


@pytest.mark.parametrize("count", [1, 200])
@in_virtual_time
async def test_a_provider_that_cannot_be_reached_is_probed_without_mail_and_its_jobs_go_once_it_is_back(count):
    rig = Rig()
    rig.relay.reachable = False
    jobs = rig.intake.queue("a", count)
    await asyncio.sleep(300)
    assert rig.relay.tries == 5 and rig.outlets[0].state == "down"

    rig.relay.reachable = True
    await rig.all_become("accepted", jobs, PROBE_SECONDS + 3)


@pytest.mark.parametrize("trouble", [{"reachable": False}, {"answer": lambda _: QUOTA}], ids=["away", "over quota"])
@in_virtual_time
async def test_a_provider_whose_mail_went_elsewhere_shows_as_up_once_it_is_back(trouble):
    rig = Rig(TWO)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in trouble.items():
            patch.setattr(rig.relay, name, value)
        await rig.all_become("accepted", rig.intake.queue("a", 20), 2)
        assert rig.outlets[0].state == "down"

    tries = rig.relay.tries
    await until(lambda: rig.outlets[0].state == "up", 3 * PROBE_SECONDS)
    assert rig.relay.tries == tries


@in_virtual_time
async def test_a_few_jobs_wait_out_a_quota_at_little_cost_and_not_their_whole_delay():
    rig = Rig()
    rig.relay.answer = lambda _: QUOTA
    jobs = rig.intake.queue("a", 6)
    await asyncio.sleep(2 * 3600)
    assert attempts(jobs) < 150 and all(report.spared for job in jobs for report in job.reports)

    rig.relay.answer = lambda _: None
    await rig.all_become("accepted", jobs, 11 * 60)


@pytest.mark.parametrize("failure", [unavailable("Away"), TimeoutError()], ids=["away", "silent"])
@in_virtual_time
async def test_jobs_use_no_attempts_while_suppression_is_away_and_go_once_it_is_back(failure):
    rig = Rig()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rig.suppression, "reasons_for", raises(failure))
        jobs = rig.intake.queue("a", 30)
        await asyncio.sleep(1000)
        assert {(job.attempts, job.reports[-1].error.code) for job in jobs} == {(0, "suppression_check_unavailable")}

    await rig.all_become("accepted", jobs, 3)


@pytest.mark.parametrize("bounce", [("RCPT", "550 5.1.1 No such user"), ("DATA", "554 This user does not exist")])
@in_virtual_time
async def test_bounces_that_cannot_be_stored_wait_together_and_hold_up_no_other_mail(bounce):
    rig, refused = Rig(), []
    rig.relay.answer = lambda job: bounce if job.account_id == "a" else None

    def read_only(report):
        if report.delivery_status:
            refused.append(report)
            raise unavailable("Read-only")

    rig.intake.check_report = read_only
    bouncing = rig.intake.queue("a", 700)
    await asyncio.sleep(10)
    await rig.all_become("accepted", rig.intake.queue("other"), 1.2)
    assert len(refused) < 200

    rig.intake.check_report = lambda _: None
    await rig.all_become("failed", bouncing, 3)
    assert attempts(bouncing) == 700
