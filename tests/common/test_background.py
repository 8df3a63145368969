"""Background work goes on, or ends the process. It never ends in silence."""

import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from sendy_common.events import kafka
from sendy_common.fairness.batcher import Batcher
from sendy_common.rpc.process import Process
from sendy_common.runtime import chores
from sendy_common.runtime.cancellation import StrayCancellation
from sendy_common.runtime.settings import ServiceSettings

pytestmark = pytest.mark.anyio


async def await_a_cancelled_task(*_):
    """As aiokafka's `stop` does, once a long freeze has cost a consumer its place in the group."""
    task = asyncio.create_task(asyncio.sleep(60))
    task.cancel()
    await task


async def fail():
    raise ZeroDivisionError


async def test_a_chore_outlives_a_stray_cancellation_but_not_its_own(monkeypatch):
    monkeypatch.setattr(chores, "RETRY_SECONDS", 0)
    ran_again, steps = asyncio.Event(), [await_a_cancelled_task]

    async def run_once():
        if steps:
            await steps.pop()()
        ran_again.set()
        await asyncio.sleep(60)

    task = asyncio.create_task(chores.Chore("test", run_once, 60).run())
    await asyncio.wait_for(ran_again.wait(), 30)
    task.cancel()
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()


async def test_a_kafka_client_that_lets_one_slip_as_it_stops_is_still_closed():
    closed = asyncio.Event()

    async def close():
        closed.set()

    await kafka.abandon(SimpleNamespace(stop=await_a_cancelled_task, client=SimpleNamespace(close=close)))
    assert closed.is_set()


async def test_a_batch_that_meets_one_answers_its_callers():
    with pytest.raises(StrayCancellation):
        await asyncio.wait_for(Batcher(await_a_cancelled_task).submit("item"), 30)


@pytest.mark.parametrize("work", [fail, await_a_cancelled_task])
async def test_background_work_that_ends_unasked_stops_the_process(work):
    async with AsyncExitStack() as exits:
        process = Process(ServiceSettings(service_token="t" * 24), exits)
        process.background(work())
        await asyncio.wait_for(process.stopping.wait(), 30)
    assert process.has_failed


async def test_work_that_is_done_or_is_told_to_stop_is_no_failure():
    async with AsyncExitStack() as exits:
        process = Process(ServiceSettings(service_token="t" * 24), exits)
        process.background(asyncio.sleep(0))
        process.background(asyncio.sleep(60))
        await asyncio.sleep(0.01)
    assert not process.has_failed
