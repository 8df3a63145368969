"""The dispatcher's flow, shares, circuit and guard, in virtual time. No event wakes it, so it polls each second."""

import asyncio
import functools
import itertools
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY
from pydantic import SecretStr

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.errors import BadRecord, internal, unavailable
from sendy_dispatcher.flow import LARGE_BYTES_QUOTA
from sendy_dispatcher.leases import START_WITHIN_SECONDS
from sendy_dispatcher.providers.base import cannot_carry, provider_down
from sendy_dispatcher.providers.slots import Slots
from tests.support.dispatching import LONGEST_SEND_SECONDS, MESSAGE, PROBE_SECONDS, Rig, now, signing_key, until
from tests.support.virtual_time import run_in_virtual_time

TWO = "smtp://first?name=first,smtp://second?name=second"
QUOTA = ("DATA", "550 5.4.5 Daily user sending quota exceeded")
UNHEARD_OF = "554 5.7.0 Your plan has lapsed, see ticket {}"


def in_virtual_time(test):
    return functools.wraps(test)(lambda **arguments: run_in_virtual_time(lambda: test(**arguments)))


def gauge(name):
    return REGISTRY.get_sample_value(name, {"provider": "first"})


def attempts(jobs):
    return sum(job.attempts for job in jobs)


def raises(error):
    def fail(*_):
        raise error

    return fail


def hangs_for(*accounts):
    return lambda job: asyncio.sleep(10**6) if job.account_id in accounts else None


# Flow and shares


@pytest.mark.parametrize(("concurrency", "seconds"), [(50, 0.05), (50, 2), (8, 0.02), (120, 0.5)])
@in_virtual_time
async def test_a_lone_account_gets_nearly_the_full_rate_in_few_leases(concurrency, seconds):
    rig = Rig(f"smtp://first?concurrency={concurrency}")
    rig.relay.seconds = seconds
    started = now()

    await rig.all_become("accepted", rig.intake.queue("busy", 14 * concurrency), 600)
    assert 0.875 * concurrency <= rig.relay.most_at_once <= concurrency
    assert now() - started < 16 * seconds + 0.3
    assert rig.intake.leases < 15 * (now() - started) + 10


@in_virtual_time
async def test_several_busy_accounts_advance_together():
    rig = Rig()
    rig.relay.seconds = 0.2
    queues = [rig.intake.queue(account, 300) for account in "abc"]

    await rig.all_become("accepted", queues[0], 5)
    assert min(sum(job.status == "accepted" for job in jobs) for jobs in queues) > 250


@pytest.mark.parametrize("options", ["concurrency=50", "concurrency=2", "concurrency=8", "rate=20", "rate=2"])
@in_virtual_time
async def test_recipients_on_whom_the_relay_hangs_delay_no_other_account(options):
    rig = Rig(f"smtp://first?{options}")
    warm_up = rig.intake.queue("hung", 3 if "rate" in options else 300)  # so that it is leased far ahead
    rig.relay.answer = lambda job: asyncio.sleep(10**6) if job.recipient.startswith("hang") else None
    rig.intake.queue("hung", 300, to="hang")
    await rig.all_become("accepted", warm_up, 60)

    for _ in range(3):
        await rig.all_become("accepted", rig.intake.queue("other"), 2)
        await asyncio.sleep(3)


@in_virtual_time
async def test_a_second_account_that_hangs_still_leaves_room():
    rig = Rig()
    rig.relay.answer = hangs_for("a", "b")
    for account in "ab":
        rig.intake.queue(account, 300)
        await asyncio.sleep(3)

    await rig.all_become("accepted", rig.intake.queue("other", 10), 2)


@in_virtual_time
async def test_an_account_has_only_a_share_of_the_memory_for_large_messages():
    rig = Rig()
    rig.relay.answer = hangs_for("hung")
    large = MESSAGE.ljust(LARGE_BYTES_QUOTA // 4)
    hung = rig.intake.queue("hung", 40, content=large)
    await asyncio.sleep(5)

    await rig.all_become("accepted", rig.intake.queue("other", content=large), 2)
    assert attempts(hung) == 4


@settings(max_examples=60)
@given(st.integers(1, 30), st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["take"] * 3 + ["end"]))))
def test_slots_never_overfill_and_one_account_never_shuts_out_the_next(size, steps):
    async def scenario():
        slots, holding, tasks = Slots(size), [], []

        async def use(account):
            await slots.take(account)
            holding.append(account)
            try:
                await asyncio.sleep(10**6)
            finally:
                holding.remove(account)
                slots.release(account)

        for account, step in steps:
            if step == "take":
                tasks.append((account, asyncio.create_task(use(account))))
            elif tasks:
                tasks.pop(ord(account) % len(tasks))[1].cancel()
            await asyncio.sleep(1)
            assert len(holding) <= size and holding.count(account) <= max(1, size - 1)
            assert len(holding) == size or {waiting for waiting, _ in tasks} <= set(holding)

    run_in_virtual_time(scenario)


# The circuit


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


# The guard


def lapsed(_):
    return "DATA", UNHEARD_OF.format(f"{random.getrandbits(64):X}0")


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


# Limits and returns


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


# Routes


@in_virtual_time
async def test_a_provider_that_hangs_on_one_route_holds_up_no_other_and_gets_no_other_mail():
    rig = Rig(TWO + "&default=false")
    rig.relays[1].answer = hangs_for(*"abcdefgh")
    for account in "abcdefgh":
        rig.intake.queue(account, 100, route="second")
    await asyncio.sleep(3)

    await rig.all_become("accepted", rig.intake.queue("other", 200), 2)
    assert rig.relay.tries == 200


@in_virtual_time
async def test_a_route_skips_a_provider_that_is_gone_and_waits_if_all_are():
    rig = Rig(TWO)
    waiting, going = rig.intake.queue("a", 100, route="gone"), rig.intake.queue("b", route="gone,second")
    before = REGISTRY.get_sample_value("sendy_unknown_route_jobs_total")

    await asyncio.sleep(300)
    assert [report.provider for report in going[0].reports] == ["second"]
    assert {(job.status, job.attempts) for job in waiting} == {("queued", 0)} and not rig.relay.tries
    assert 5 <= REGISTRY.get_sample_value("sendy_unknown_route_jobs_total") - before < 60


@in_virtual_time
async def test_an_address_fails_only_when_no_provider_can_carry_it():
    rig = Rig(TWO)
    first, second = rig.relays
    first.answer = lambda _: cannot_carry("ASCII only.")
    await rig.all_become("accepted", rig.intake.queue("a"), 2)

    second.answer = lambda _: provider_down("421 Away")
    jobs = rig.intake.queue("a", 20)
    await asyncio.sleep(30)
    assert rig.outlets[1].state == "down" and not any(job.status == "failed" for job in jobs)
    second.answer = lambda _: None
    await rig.all_become("accepted", jobs, 200)

    second.answer = first.answer
    await rig.all_become("failed", rig.intake.queue("a"), 2)


# Every lease ends


@pytest.mark.parametrize("fault", ["check raises", "check is short", "provider raises", "no key", "no body"])
@in_virtual_time
async def test_any_exception_ends_the_lease_and_the_job_is_retried(fault):
    rig = Rig()
    jobs = rig.intake.queue("a", 60, content=MESSAGE.ljust(300_000))
    with pytest.MonkeyPatch.context() as patch:
        if fault == "check raises":
            patch.setattr(rig.suppression, "reasons_for", raises(KeyError()))
        elif fault == "check is short":
            patch.setattr(rig.suppression, "reasons_for", lambda _: [])
        elif fault == "provider raises":
            patch.setattr(rig.relay, "answer", raises(ZeroDivisionError()))
        elif fault == "no key":
            patch.setattr(rig.intake, "key", pb.SigningKey(sealed_private_key=None))
        else:
            patch.setattr(rig.intake, "_bodies", dict.fromkeys(rig.intake._bodies, b""))
        await asyncio.sleep(3)
        assert {job.status for job in jobs} == {"queued"} and jobs[0].reports and not len(rig.leases)

    await rig.all_become("accepted", jobs, 10)


@in_virtual_time
async def test_a_key_under_another_secret_uses_no_attempts():
    rig = Rig()
    rig.intake.key = signing_key(SecretStr("another secret key, long enough"))
    jobs = rig.intake.queue("a", 3)

    await asyncio.sleep(62)
    assert attempts(jobs) == 0 and 3 <= len(jobs[0].reports) <= 13


@in_virtual_time
async def test_a_stop_waits_for_a_prompt_relay_and_not_for_a_slow_one():
    rig = Rig("smtp://first?concurrency=4")
    rig.relay.answer = lambda job: asyncio.sleep(500 if job.account_id == "slow" else 15)
    slow, [prompt] = rig.intake.queue("slow", 20), rig.intake.queue("prompt")
    await asyncio.sleep(2)

    started, in_flight = now(), rig.relay.at_once
    await rig.dispatcher.stop()
    assert now() - started < 25 and prompt.status == "accepted" and {job.status for job in slow} == {"queued"}
    assert attempts(slow) == in_flight - 1 and "may have been sent" in slow[0].reports[0].reply


@in_virtual_time
async def test_an_attempt_that_never_ends_is_cut_off():
    rig = Rig()
    rig.relay.answer = hangs_for("a")
    [job] = rig.intake.queue("a")

    await until(lambda: job.reports, START_WITHIN_SECONDS + LONGEST_SEND_SECONDS + 1)
    assert job.reports[0].verdict == pb.VERDICT_RETRY and "may have been sent" in job.reports[0].reply


@pytest.mark.parametrize("error", [unavailable("Away"), internal(), RuntimeError(), BadRecord("No")], ids=repr)
@in_virtual_time
async def test_an_accepted_report_is_never_dropped_nor_its_lease_renewed_without_limit(error):
    rig = Rig()
    rig.intake.check_report = raises(error)
    [job] = rig.intake.queue("a")
    limit = now() + START_WITHIN_SECONDS + LONGEST_SEND_SECONDS

    await asyncio.sleep(limit + 100 - now())
    assert limit - 20 < job.renewed_at <= limit
    rig.intake.check_report = lambda _: None
    await rig.all_become("accepted", [job], 1)
    assert rig.relay.tries == 1


@pytest.mark.parametrize("error", [internal(), BadRecord("No")], ids=repr)
@in_virtual_time
async def test_one_report_that_intake_cannot_take_holds_up_no_other(error):
    rig = Rig()
    poison, *others = rig.intake.queue("a", 200)
    rig.intake.check_report = lambda report: report.job_id == poison.leased.id and report.reply and raises(error)()

    await rig.all_become("accepted", others, 2)
    if isinstance(error, BadRecord):
        await rig.all_become("accepted", [poison], 2)
