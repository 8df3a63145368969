"""How admission and leases are split among accounts."""

import asyncio
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy_common.errors import SendyError
from sendy_common.fairness.quotas import Quota
from sendy_intake.jobs.lanes import ANY_SIZE, Lane, Room, deal
from sendy_intake.submissions.intake import STALL_SECONDS, Intake


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 300))))
def test_whatever_others_hold_is_bounded_and_a_small_request_gets_in(asked):
    quota, held = Quota("test", 1000, assured=10), Counter()
    for account, cost in asked:
        with suppress(SendyError):
            quota.acquire(account, cost)
            held[account] += cost

    assert max(held.values(), default=0) < 500 + 300 and held.total() <= 1000 + 300 + 3 * 10
    quota.acquire("small", 10)


class StuckSubmitter:
    def __init__(self):
        self.entered, self.release = asyncio.Semaphore(0), asyncio.Event()

    async def submit(self, draft):
        if draft == "stuck":
            self.entered.release()
            await self.release.wait()
        return draft


def test_an_account_over_its_share_is_refused_alone_even_if_it_hangs_up():
    async def main():
        submitter = StuckSubmitter()
        intake = Intake(submitter)
        first = asyncio.create_task(intake.submit("greedy", lambda: "stuck", jobs=10_000, size_bytes=1))
        await submitter.entered.acquire()
        first.cancel()
        await asyncio.wait([first])

        with pytest.raises(SendyError, match="its quota"):
            await intake.submit("greedy", lambda: "more", jobs=10_000, size_bytes=1)
        assert await intake.submit("other", lambda: "small", jobs=1, size_bytes=1) == "small"
        assert await intake.submit("other", lambda: "large", jobs=10_000, size_bytes=1) == "large"

    asyncio.run(main())


def test_an_account_whose_drafts_stall_the_loop_has_them_made_on_a_thread(monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])

    def costly():
        clock[0] += 2 * STALL_SECONDS
        return threading.current_thread()

    async def main():
        intake = Intake(StuckSubmitter())
        return [await intake.submit(account, costly, jobs=1, size_bytes=1) for account in ("a", "a", "b")]

    assert [thread is threading.current_thread() for thread in asyncio.run(main())] == [True, False, True]


ROOMS = st.dictionaries(st.sampled_from("abc"), st.integers(0, 20))
ROOMS_BY_KIND = st.fixed_dictionaries({False: ROOMS, True: ROOMS})


@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.sampled_from("abcd"), st.integers(1, 40), st.booleans()), max_size=8
    ),
    st.builds(Room, st.integers(0, 60), st.integers(1, 60), ROOMS_BY_KIND, ROOMS, st.just(ANY_SIZE), st.just([])),
)
def test_a_lease_keeps_within_every_room_and_wastes_none(waiting, room):
    lanes = [
        Lane(account, str(n), route, jobs, ANY_SIZE, bulk) for n, (account, route, jobs, bulk) in enumerate(waiting)
    ]

    deal(lanes, room)

    for lane in lanes:
        spare = (
            lane.waiting - lane.dealt,
            room.jobs - sum(each.dealt for each in lanes),
            room.accounts[lane.bulk].get(lane.account_id, room.per_account)
            - sum(each.dealt for each in lanes if (each.account_id, each.bulk) == (lane.account_id, lane.bulk)),
            room.routes.get(lane.route, room.jobs) - sum(each.dealt for each in lanes if each.route == lane.route),
        )
        assert min(spare) == 0
