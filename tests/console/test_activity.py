"""How the dashboard adds up job events."""

import asyncio
import tracemalloc
from itertools import chain, count

import pytest

from sendy.events.v1.events_pb2 import JobEvent
from sendy_console.live import activity as activity_module
from sendy_console.live.activity import Activity, Reputation, wait_seconds
from sendy_console.parts import charts

START = 1_800_000_000
_ids = count()


class Watched(Activity):
    def __init__(self):
        self.now = START
        super().__init__(lambda: self.now)

    def event(self, kind, *, ago=5, waited_ms=0, **fields):
        event = JobEvent(**{"id": str(next(_ids)), "type": f"job.{kind}", "account_id": "shop", **fields})
        event.time.FromSeconds(self.now - ago)
        event.job_created_at.FromMilliseconds((self.now - ago) * 1000 - waited_ms)
        return event

    def take(self, *events):
        asyncio.run(self.count(list(events)))

    def charted(self):
        return list(chain(*self.seconds(1)))


@pytest.fixture
def activity():
    return Watched()


def test_an_event_counts_once_and_at_the_time_that_it_happened(activity):
    late = activity.event("queued", ago=100)
    activity.take(late, activity.event("queued"), late)
    activity.take(late)
    assert {at: second.queued for at, second in enumerate(activity.charted()) if second.queued} == {201: 1, 296: 1}


def test_retries_count_as_errors_but_not_as_failures(activity):
    error = {"code": "provider_unavailable"}
    activity.take(*(activity.event(kind, error=error) for kind in ("retrying", "processing", "retrying")))
    activity.take(activity.event("failed", error={"code": "attempts_exhausted"}))
    assert activity.errors() == {"provider_unavailable": 2, "attempts_exhausted": 1}
    assert sum(second.failed for second in activity.charted()) == 1


def test_percentiles_of_the_time_to_acceptance_are_close(activity):
    assert wait_seconds(activity.charted(), 0.5) is None
    activity.take(*(activity.event("accepted", waited_ms=ms) for ms in range(1000)))
    assert wait_seconds(activity.charted(), 0.5) == pytest.approx(0.5, rel=0.025)
    assert wait_seconds(activity.charted(), 0.99) == pytest.approx(0.99, rel=0.025)


def test_an_address_that_the_relay_refuses_counts_as_sent_and_bounced(activity):
    activity.take(activity.event("accepted"), activity.event("bounced", status="accepted"))
    activity.take(activity.event("failed"), activity.event("bounced", status="failed"))
    activity.take(activity.event("soft_bounced"), activity.event("complained", account_id="other"))
    assert activity.reputations() == {"shop": Reputation(2, 2, 0), "other": Reputation(0, 0, 1)}
    assert activity.reputations()["other"].percent(1) == 100


def test_figures_age_out_even_when_no_more_events_come(activity):
    activity.take(activity.event("accepted"), activity.event("failed", error={"code": "expired"}))
    activity.now += 3600
    assert (activity.reputations(), activity.errors()) == ({}, {})
    assert wait_seconds(activity.charted(), 0.5) is None


def test_memory_stops_growing(activity, monkeypatch):
    monkeypatch.setattr(activity_module, "REMEMBERED_EVENTS", 100)
    monkeypatch.setattr(activity_module, "MAX_ACCOUNTS_A_MINUTE", 10)

    def memory_after_two_hours(accounts_a_minute):
        for _ in range(120):
            activity.now += 60
            activity.take(*(activity.event("accepted", account_id=str(next(_ids))) for _ in range(accounts_a_minute)))
        only_ours = [tracemalloc.Filter(True, activity_module.__file__)]
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(only_ours).traces)

    tracemalloc.start()
    try:
        assert memory_after_two_hours(20) * 1.2 > memory_after_two_hours(60)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("highest", "top"), [(0, 2), (2, 2), (2.1, 4), (55, 60), (81, 100), (1000, 1000)])
def test_an_axis_ends_on_a_round_number(highest, top):
    assert charts.ceiling(highest, 2) == top


def test_a_line_breaks_where_there_is_no_value():
    assert charts.line([0, 5, None, None, 10], 10) == "M0.00 100.0h0L25.00 50.0M100.00 0.0h0"


def test_a_small_account_that_bounces_everything_outranks_large_ones_that_bounce_little(activity):
    for account, sent, bounced in (
        ("small", 11, 11),
        ("unlucky", 1, 1),
        *((f"large {n}", 1000, 40) for n in range(10)),
    ):
        activity.take(
            *(activity.event(kind, account_id=account) for kind in ["accepted"] * sent + ["bounced"] * bounced)
        )
    assert activity.riskiest(10)[0] == ("small", Reputation(11, 11, 0))
