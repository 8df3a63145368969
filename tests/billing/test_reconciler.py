"""The reconciler's work follows the jobs that end, and not those that wait."""

from datetime import UTC, datetime, timedelta

import pytest

from sendy.billing.v1.credits_pb2 import Hold, HoldList
from sendy_common.errors import SendyError, unavailable
from sendy_intake.jobs import lifecycle, reconcile, store
from sendy_intake.jobs.reconcile import FRUITLESS_PAGES_A_ROUND, Reconciler
from tests.support.queue import open_queue

pytestmark = pytest.mark.anyio

PAGE = 3
ROUNDS_A_SWEEP = 4
WAITING = PAGE * FRUITLESS_PAGES_A_ROUND * ROUNDS_A_SWEEP - 1


class Holds:
    """Billing's side of the two calls, with small pages."""

    def __init__(self, job_ids):
        self.open = set(job_ids)
        self.pages_read = 0
        self.settlements = 0
        self.is_down = False

    async def ListOpenHolds(self, request):
        self.pages_read += 1
        ids = sorted(each for each in self.open if each > request.cursor)[:PAGE]
        return HoldList(data=[Hold(job_id=each) for each in ids], next_cursor=ids[-1] if len(ids) == PAGE else "")

    async def Settle(self, request):
        if self.is_down:
            raise unavailable("Billing is down")
        self.settlements += len(request.settlements)
        self.open -= {each.job_id for each in request.settlements}


@pytest.fixture
async def rig(postgres):
    async with open_queue(postgres) as opened:
        yield opened


@pytest.fixture
async def waiting(rig):
    return sorted(await rig.add(await rig.account(), WAITING, at=datetime.now(UTC) + timedelta(days=1)))


async def test_a_round_reads_few_holds_and_still_settles_every_job_that_ended(rig, waiting, monkeypatch):
    monkeypatch.setattr(store, "BATCH_JOBS", 2)
    holds = Holds(waiting)
    reconciler = Reconciler(rig.db, holds, 0)
    await reconciler.run_once()
    assert (holds.pages_read, holds.settlements) == (FRUITLESS_PAGES_A_ROUND, 0)

    await rig.queue.change(waiting[:3] + waiting[-4:], lifecycle.cancel)
    await reconciler.run_once()
    assert holds.open == set(waiting[3:-4])
    await reconciler.run_once()
    assert (holds.pages_read, holds.settlements) == (3 * FRUITLESS_PAGES_A_ROUND, 7)


async def test_what_billing_could_not_take_is_settled_in_the_next_round(rig, waiting):
    holds = Holds(waiting)
    reconciler = Reconciler(rig.db, holds, 0)
    await rig.queue.change(waiting[-1:], lifecycle.cancel)
    holds.is_down = True
    with pytest.raises(SendyError):
        await reconciler.run_once()
    holds.is_down = False
    await reconciler.run_once()
    assert holds.open == set(waiting[:-1])


async def test_a_job_that_ended_long_ago_is_found_by_the_check_of_the_holds(rig, waiting, monkeypatch):
    monkeypatch.setattr(reconcile, "FIRST_LOOK_BACK", timedelta())
    await rig.queue.change(waiting[-1:], lifecycle.cancel)
    holds = Holds(waiting)
    reconciler = Reconciler(rig.db, holds, 0)
    for _ in range(ROUNDS_A_SWEEP):
        assert waiting[-1] in holds.open
        await reconciler.run_once()
    assert holds.open == set(waiting[:-1])
