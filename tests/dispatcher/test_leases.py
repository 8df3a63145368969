"""Every lease ends, whatever goes wrong, in virtual time."""

import asyncio

import pytest
from pydantic import SecretStr

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.errors import BadRecord, internal, unavailable
from sendy_dispatcher.leases import START_WITHIN_SECONDS
from tests.dispatcher.scenes import attempts, hangs_for, in_virtual_time, raises
from tests.support.dispatching import LONGEST_SEND_SECONDS, MESSAGE, Rig, now, signing_key, until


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
        assert {job.status for job in jobs} == {"queued"} and jobs[0].reports and not rig.leases.at_risk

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
