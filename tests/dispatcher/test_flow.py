"""How accounts and routes share a dispatcher, in virtual time."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from sendy_dispatcher.flow import LARGE_BYTES_QUOTA
from sendy_dispatcher.providers.base import cannot_carry, provider_down
from sendy_dispatcher.providers.slots import Slots
from tests.dispatcher.scenes import TWO, attempts, hangs_for, in_virtual_time
from tests.support.dispatching import MESSAGE, Rig, now
from tests.support.virtual_time import run_in_virtual_time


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
