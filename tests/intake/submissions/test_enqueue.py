"""The statement that takes submissions, and what it makes of all that commits while it waits for the balance."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Connection
from sendy_common.errors import SendyError
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_intake.accounts import store as account_store
from sendy_intake.credits import store as credit_store
from sendy_intake.jobs import clearance_store, lifecycle
from tests.support.queue import QueueRig, draft_of, open_queue

pytestmark = pytest.mark.anyio
SIZES = pytest.mark.parametrize("size", [10, LARGE_MESSAGE_BYTES + 1], ids=["small", "large"])


@pytest.fixture
async def rig(postgres):
    async with open_queue(postgres) as opened:
        yield opened


async def outcome(rig, account, jobs=1, **facts):
    try:
        return "replayed" if (await rig.submitter.submit(draft_of(account, jobs, **facts))).replayed else "made"
    except SendyError as error:
        return error.name


@asynccontextmanager
async def locked(rig, account, *sends):
    """Gives a transaction that the sends wait for, and the future of their outcomes."""
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    async with rig.db.transaction() as tx, asyncio.timeout(20):
        await credit_store.get(tx, account, lock=True)
        outcomes = asyncio.gather(*sends)
        while len(await rig.db.fetch(waiting)) < len(sends):
            pass
        yield tx, outcomes


async def test_an_ordinary_submission_is_one_statement(rig, monkeypatch):
    account, statements, run = await rig.account(), [], Connection._run
    await account_store.set_rate_limit(rig.db, account, 10)
    monkeypatch.setattr(Connection, "_run", lambda *call: statements.append(call) or run(*call))
    assert await outcome(rig, account, 3, key="k", tags=[("a", "b")]) == "made"
    assert len(statements) == 1


@SIZES
@pytest.mark.parametrize("credits", [3, 6])
async def test_twins_on_two_replicas_make_one_set_of_jobs_even_on_the_last_credits(rig, credits, size):
    account = await rig.account(credits=credits)
    twins = [outcome(replica, account, 3, key="k", content=b"x" * size) for replica in (rig, QueueRig(rig.db))]
    async with locked(rig, account, *twins) as (_, outcomes):
        pass
    assert sorted(await outcomes) == ["made", "replayed"]
    assert (await rig.available(account), await rig.db.fetchval("SELECT count(*) FROM bodies")) == (credits - 3, 1)


@SIZES
@pytest.mark.parametrize(("change", "expected"), [(-4, "insufficient_credits"), (-3, "made")])
async def test_a_submission_goes_by_the_balance_that_it_waited_for(rig, change, expected, size):
    account = await rig.account(credits=5)
    async with locked(rig, account, outcome(rig, account, 2, content=b"x" * size)) as (tx, outcomes):
        await tx.execute("UPDATE balances SET granted = granted + $1", change)
    assert await outcomes == [expected]


async def test_a_top_up_that_a_submission_waited_for_pays_for_it(rig):
    account = await rig.account(credits=0)
    async with locked(rig, account, outcome(rig, account, 2)) as (tx, outcomes):
        await tx.execute("UPDATE balances SET granted = 2")
    assert (await outcomes, await rig.available(account)) == (["made"], 0)


@SIZES
@pytest.mark.parametrize(("closes", "expected", "leased"), [(False, "made", 600), (True, "unauthenticated", 0)])
async def test_a_submission_that_waited_for_a_purge_comes_wholly_after_it(rig, closes, expected, leased, size):
    account = await rig.account()
    jobs = 600 if size > LARGE_MESSAGE_BYTES else 2
    async with locked(rig, account, outcome(rig, account, jobs, content=b"x" * size)) as (tx, outcomes):
        if closes:
            await tx.execute("UPDATE accounts SET closed_at = now()")
        await clearance_store.add_stops(tx, [account], "purge")
    assert await outcomes == [expected]
    assert len((await rig.lease(1000, max_large_bytes=2**30)).jobs) == min(jobs, leased)


async def test_a_locked_balance_delays_no_other_account(rig):
    stuck, other = await rig.account(), await rig.account()
    async with locked(rig, stuck, outcome(rig, stuck)) as (_, outcomes):
        assert await outcome(rig, other) == "made"
    assert await outcomes == ["made"]


async def test_in_one_batch_each_submission_gets_its_own_answer(rig):
    account = await rig.account(credits=5)
    await rig.add(account, key="old")
    sends = [{"key": "old"}, {"stream": "missing"}, {"tags": [("\0", "")]}, {"jobs": 9}, {"jobs": 3}, {"jobs": 2}, {}]
    assert await asyncio.gather(*(outcome(rig, account, **each) for each in sends)) == [
        *("replayed", "invalid_request", "internal", "insufficient_credits", "made", "insufficient_credits", "made")
    ]


async def test_a_burst_gets_no_more_than_a_second_of_the_rate_for_each_kind_of_mail(rig):
    account = await rig.account()
    await account_store.set_rate_limit(rig.db, account, 1)
    streams = ["default", await rig.stream(account, "news")] * 4
    outcomes = await asyncio.gather(*(outcome(rig, account, 60, stream=each) for each in streams))
    assert outcomes == ["made"] * 2 + ["rate_limited"] * 6


async def test_racing_submissions_warn_once_for_each_fall(rig):
    account, other_replica = await rig.account(credits=20), QueueRig(rig.db)
    await credit_store.set_low_level(rig.db, account, 10)
    for _ in range(2):
        await asyncio.gather(*(outcome(each, account) for each in (rig, other_replica) * 12))
        await rig.queue.change([row["id"] for row in await rig.db.fetch("SELECT id FROM jobs")], lifecycle.cancel)

    rows = await rig.db.fetch("SELECT unnest(events) AS event FROM account_outbox ORDER BY id")
    events = [AccountEvent.FromString(row["event"]) for row in rows]
    assert [(event.type, event.available) for event in events] == [("credits.low", 9)] * 2
