"""Providers that refuse mail in unclear words, in virtual time."""

import asyncio

import pytest

from tests.dispatcher.scenes import TWO, attempts, gauge, in_virtual_time, lapsed
from tests.support.dispatching import PROBE_SECONDS, Rig, until


@pytest.mark.parametrize("concurrency", [1, 50])
@in_virtual_time
async def test_a_provider_that_starts_refusing_everything_in_unknown_words_loses_no_mail(concurrency):
    rig = Rig(f"smtp://first?name=first&concurrency={concurrency}")
    await rig.all_become("accepted", rig.intake.queue("a", 5), 2)
    rig.relay.answer = lapsed
    jobs = rig.intake.queue("a", 300)
    await asyncio.sleep(10)
    jobs += rig.intake.queue("late")

    await asyncio.sleep(20 * PROBE_SECONDS)
    assert not any(job.status == "failed" for job in jobs)
    assert attempts(jobs) < 80 and sum(len(job.reports) for job in jobs) < 100
    assert (gauge("sendy_provider_refusing"), rig.outlets[0].state) == (1, "refusing")
    assert "plan has lapsed" in rig.outlets[0].last_error
    rig.relay.answer = lambda _: None
    await rig.all_become("accepted", jobs, 150)
    assert gauge("sendy_provider_refusing") == 0


@in_virtual_time
async def test_mail_that_is_refused_alike_fails_over_at_its_first_attempt():
    rig = Rig(TWO)
    rig.relay.answer = lapsed
    jobs = rig.intake.queue("a", 1000)

    await rig.all_become("accepted", jobs, 5)
    assert attempts(jobs) == 1000 and rig.relay.tries < 60


@in_virtual_time
async def test_when_only_one_accounts_mail_is_refused_only_that_account_waits():
    rig = Rig()
    rig.relay.answer = lambda job: lapsed(job) if job.account_id == "refused" else None
    refused = rig.intake.queue("refused", 300)

    for _ in range(20):
        await rig.all_become("accepted", rig.intake.queue("other", 20), 1.2)
    assert not any(job.status == "failed" for job in refused) and attempts(refused) < 60
    rig.relay.answer = lambda _: None
    await rig.all_become("accepted", refused, 30)


@pytest.mark.parametrize(
    ("answer", "count", "one_email"),
    [
        (("DATA", "554 5.6.0 Not this one"), 40, True),
        (("DATA", "554 5.7.1 This looks like spam"), 100, False),
        (("RCPT", "550 5.1.1 No such user"), 100, False),
        (("RCPT", "552 5.2.2 Mailbox full"), 100, False),
    ],
)
@in_virtual_time
async def test_mail_that_is_refused_for_its_own_sake_fails_at_its_first_attempt(answer, count, one_email):
    rig = Rig(TWO)
    rig.relay.answer = lambda _: answer
    jobs = rig.intake.queue("a", count, one_email=one_email)

    await rig.all_become("failed", jobs, 2)
    assert attempts(jobs) == count and not rig.relays[1].tries


@in_virtual_time
async def test_an_unclear_refusal_can_end_a_job_only_if_every_provider_gave_one_and_took_other_mail():
    rig = Rig(TWO)
    for relay in rig.relays:
        relay.answer = lambda job: lapsed(job) if job.account_id == "odd" else None

    async def next_report():
        count = len(job.reports)
        await until(lambda: len(job.reports) > count, 200)
        return job.reports[-1].unclear, job.reports[-1].HasField("took_mail_seconds_before")

    await rig.all_become("accepted", rig.intake.queue("other"), 2)
    [job] = rig.intake.queue("odd")
    assert await next_report() == (True, False)
    await rig.all_become("accepted", rig.intake.queue("other", route="second"), 2)
    assert await next_report() == (True, True)
    rig.relays[1].reachable = False
    assert await next_report() == (False, False)


@in_virtual_time
async def test_a_provider_stops_showing_as_refusing_when_no_mail_is_left_to_refuse():
    rig = Rig(TWO)
    rig.relay.answer = lapsed
    await rig.all_become("accepted", rig.intake.queue("a", 5), 2)
    assert rig.outlets[0].state == "refusing"
    await until(lambda: rig.outlets[0].state == "up" and not gauge("sendy_provider_refusing"), 310)
