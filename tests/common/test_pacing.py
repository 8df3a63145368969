"""A loop pauses longer as traffic grows, and stops asking for more once traffic has gone."""

import asyncio
from types import SimpleNamespace

import pytest

from sendy_common.runtime import pacing

LONGEST_SECONDS = 0.1


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += max(0, seconds)

    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
    return clock


def after_traffic(clock, per_second):
    pacer = pacing.Pacer(LONGEST_SECONDS, at_per_second=2500)
    for _ in range(3 * per_second):
        clock.now += 1 / per_second
        pacer.count(1)
    return pacer


def pause_of(pacer, clock):
    started = clock.now
    asyncio.run(pacer.pause())
    return clock.now - started


def test_the_pause_is_slight_at_a_trickle_and_grows_to_its_limit(clock):
    trickle, steady, flood = (pause_of(after_traffic(clock, rate), clock) for rate in (1, 100, 10_000))
    assert trickle < 0.005 < steady < 0.025
    assert flood == pytest.approx(LONGEST_SECONDS)


def test_more_is_expected_only_while_traffic_lasts(clock):
    assert not after_traffic(clock, 1).expects_more
    pacer = after_traffic(clock, 10_000)
    assert pacer.expects_more
    for _ in range(100):
        pacer.count(0)
        pause_of(pacer, clock)
    assert not pacer.expects_more
