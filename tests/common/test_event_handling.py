"""Which events are set aside, and which failures are outages."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from sendy_common.errors import BadRecord, internal, unavailable
from sendy_common.events import kafka
from sendy_webhooks.deliveries import fanout
from sendy_webhooks.deliveries.queue_store import Fanout, Target
from tests.support.topic import made_up_event


def handle_all(events, faults):
    """Returns the ids of the events that were handled, and the events that are to be set aside."""
    handled = []

    async def handle(batch):
        for event in batch:
            if event.id in faults:
                raise faults[event.id]
        handled.extend(event.id for event in batch)

    payloads = [event if isinstance(event, bytes) else event.SerializeToString() for event in events]
    return handled, asyncio.run(kafka.handle_all(handle, payloads))


@given(st.lists(st.booleans(), max_size=30))
def test_every_event_is_either_handled_in_order_or_set_aside_whole(are_bad):
    events = [made_up_event("job.accepted") for _ in are_bad]
    bad = [event for event, is_bad in zip(events, are_bad, strict=True) if is_bad]

    handled, set_aside = handle_all(events, {event.id: BadRecord("Too long.") for event in bad})
    assert handled == [event.id for event in events if event not in bad]
    assert set_aside == [(event.SerializeToString(), "Too long.") for event in bad]


@pytest.mark.parametrize(
    ("unreadable", "cause"),
    [
        (b"\xff junk", "not a JobEvent"),
        (b"", "`job_id`"),
        (made_up_event("job.accepted", job_id="7"), "`job_id`"),
        (made_up_event("job.accepted", time={"seconds": 2**40}), "possible time"),
        (made_up_event("job.accepted", job_created_at={"nanos": -1}), "possible time"),
    ],
    ids=["junk", "empty", "job id", "seconds", "nanos"],
)
def test_an_unreadable_event_is_set_aside_before_any_handler_can_trip_on_it(unreadable, cause):
    good = made_up_event("job.accepted")

    handled, [bad] = handle_all([unreadable, good], {})
    assert handled == [good.id]
    assert cause in bad.reason


@pytest.mark.parametrize("fault", [KeyError("bug"), PermissionError(), internal()], ids=repr)
def test_an_unknown_failure_sets_nothing_aside_and_the_log_names_the_event(fault):
    events = [made_up_event("job.accepted") for _ in range(5)]

    with capture_logs() as logged, pytest.raises(type(fault)):
        handle_all(events, {events[3].id: fault})
    assert [(line["event"], line["event_id"]) for line in logged] == [("event holds up its consumer", events[3].id)]


def test_a_known_outage_is_not_tried_again_in_halves():
    calls = []

    async def handle(batch):
        calls.append(len(batch))
        raise unavailable("The database is not answering")

    with pytest.raises(Exception, match="not answering"):
        asyncio.run(kafka.handle_all(handle, [made_up_event("job.queued").SerializeToString()] * 4))
    assert calls == [4]


@pytest.mark.parametrize(("brokers", "copies", "in_sync"), [(1, 1, "1"), (2, 2, "1"), (3, 3, "2"), (9, 3, "2")])
def test_a_new_topic_can_spare_one_broker_if_it_has_more_than_one(brokers, copies, in_sync):
    topic = kafka.new_topic(4, brokers)
    assert (topic.replication_factor, topic.topic_configs["min.insync.replicas"]) == (copies, in_sync)


@given(st.lists(st.tuples(st.sampled_from([100, 25_000]), st.integers(1, 10), st.integers(1, 300)), max_size=4))
def test_fan_out_is_written_in_parts_that_are_bounded_in_rows_and_in_bytes(runs):
    fanouts = [
        Fanout("", "", "", bytes(size), [Target("", "")] * endpoints)
        for size, endpoints, count in runs
        for _ in range(count)
    ]

    chunks = list(fanout.in_chunks(fanouts))
    assert [each for chunk in chunks for each in chunk] == fanouts
    for *all_but_last, _ in chunks:
        assert sum(len(each.targets) for each in all_but_last) < fanout.INSERT_ROWS
        assert sum(len(each.targets) * len(each.event) for each in all_but_last) < fanout.INSERT_BYTES
