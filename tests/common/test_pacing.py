"""The dispatcher's and the relay's own pacers, on a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from sendy_common.events.outbox import PACE as RELAYING
from sendy_common.runtime import pacing
from sendy_dispatcher.dispatch import PACE as LEASING
from sendy_dispatcher.leases import PACE as REPORTING


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += max(0, seconds)

    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
    return clock


def after_traffic(clock, pace, per_second):
    pacer = pacing.Pacer(pace)
    for _ in range(3 * per_second):
        clock.now += 1 / per_second
        pacer.count(1)
    return pacer


def pause_of(pacer, clock):
    started = clock.now
    asyncio.run(pacer.pause())
    return clock.now - started


@pytest.mark.parametrize("pace", [LEASING, REPORTING, RELAYING])
def test_the_pause_is_slight_at_a_trickle_and_grows_to_its_limit(clock, pace):
    trickle, steady, flood = (pause_of(after_traffic(clock, pace, rate), clock) for rate in (1, 30, 1000))
    assert trickle < 0.025 < steady < flood == pytest.approx(pace.longest_seconds)


def test_the_dispatcher_expects_more_jobs_only_while_traffic_lasts(clock):
    assert not after_traffic(clock, LEASING, 1).expects_more
    pacer = after_traffic(clock, LEASING, 1000)
    assert pacer.expects_more
    for _ in range(100):
        pacer.count(0)
        pause_of(pacer, clock)
    assert not pacer.expects_more
