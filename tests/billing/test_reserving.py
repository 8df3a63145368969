"""Reserve and Settle are single statements, so each must allow for what commits while it waits for a balance."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest
from pydantic import SecretStr

from sendy.billing.v1.internal_pb2 import (
    RESERVE_RESULT_CANCELLED,
    RESERVE_RESULT_HELD,
    RESERVE_RESULT_INSUFFICIENT,
    Reservation,
    Settlement,
)
from sendy.events.v1.events_pb2 import AccountEvent
from sendy_billing import hold_store, ledger, low_credits, store
from sendy_common.db.database import Connection, Database
from sendy_common.fields import HIGHEST_ID, Page, new_id

pytestmark = pytest.mark.anyio


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database("billing"))) as opened:
        yield opened


async def account_with(db, credits):
    account_id = new_id()
    await ledger.grant(db, account_id, credits, "first")
    return account_id


def reservation(account_id, jobs=1):
    return Reservation(submission_id=new_id(), account_id=account_id, job_ids=[new_id() for _ in range(jobs)])


async def balance(db, account_id):
    credits = await store.get_credits(db, account_id)
    return credits["available"], credits["reserved"]


async def warnings(db):
    rows = await db.fetch("SELECT unnest(events) AS event FROM account_outbox ORDER BY id")
    events = [AccountEvent.FromString(row["event"]) for row in rows]
    return [event.available for event in events if event.type == "credits.low"]


@asynccontextmanager
async def ahead_of(db, account_id, work):
    """Gives a transaction that has the balance's lock, and the task of `work`, which waits for that lock."""
    async with db.transaction() as tx:
        await hold_store.lock_balances(tx, [account_id])
        waiting = asyncio.create_task(work)
        blocked = (
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        while not await db.fetchval(blocked):
            assert not waiting.done()
        yield tx, waiting


async def test_an_ordinary_reserve_and_its_settlement_are_one_statement_each(db, monkeypatch):
    well_above, already_low = await account_with(db, 100), await account_with(db, 5)
    for account_id in well_above, already_low:
        await low_credits.set_level(db, account_id, 10)
    asked = [reservation(well_above, 3), reservation(already_low), reservation(well_above)]
    statements, run = [], Connection._run

    def noting(self, statement, args):
        statements.append(statement)
        return run(self, statement, args)

    monkeypatch.setattr(Connection, "_run", noting)
    assert await ledger.reserve(db, [*asked, asked[0]]) == [RESERVE_RESULT_HELD] * 4
    await ledger.settle(db, [Settlement(job_id=asked[1].job_ids[0], account_id=already_low, accepted=True)])
    assert len(statements) == 2
    assert [await balance(db, each) for each in (well_above, already_low)] == [(96, 4), (4, 0)]


async def test_a_mixed_batch_gets_its_results_in_order(db):
    rich, poor = await account_with(db, 100), await account_with(db, 3)
    repeated, cancelled = reservation(rich), reservation(rich)
    await ledger.reserve(db, [repeated])
    await ledger.cancel(db, [cancelled])
    expected = [
        (reservation(poor, 2), RESERVE_RESULT_HELD),
        (cancelled, RESERVE_RESULT_CANCELLED),
        (reservation(rich, 5), RESERVE_RESULT_HELD),
        (reservation(poor, 2), RESERVE_RESULT_INSUFFICIENT),
        (repeated, RESERVE_RESULT_HELD),
        (reservation(new_id()), RESERVE_RESULT_INSUFFICIENT),
        (reservation(poor), RESERVE_RESULT_HELD),
    ]
    assert await ledger.reserve(db, [each for each, _ in expected]) == [result for _, result in expected]
    assert [await balance(db, each) for each in (rich, poor)] == [(94, 6), (0, 3)]


@pytest.mark.parametrize(
    ("meanwhile", "result", "left"),
    [
        (lambda tx, own: hold_store.cancel_reservations(tx, [own.submission_id]), RESERVE_RESULT_CANCELLED, (10, 0)),
        (lambda tx, own: hold_store.add_holds(tx, [own]), RESERVE_RESULT_HELD, (6, 4)),
        (lambda tx, own: store.add_grant(tx, own.account_id, -7, "back"), RESERVE_RESULT_INSUFFICIENT, (3, 0)),
        (lambda tx, own: store.add_grant(tx, own.account_id, 5, "more"), RESERVE_RESULT_HELD, (11, 4)),
    ],
    ids=["cancelled", "repeated", "taken back", "topped up"],
)
async def test_a_reserve_that_waited_heeds_what_happened_meanwhile(db, meanwhile, result, left):
    own = reservation(await account_with(db, 10), jobs=4)
    async with ahead_of(db, own.account_id, ledger.reserve(db, [own])) as (tx, waiting):
        await meanwhile(tx, own)
    assert (await waiting, await balance(db, own.account_id)) == ([result], left)


async def test_a_reserve_that_waited_is_judged_by_a_level_set_meanwhile(db):
    account_id = await account_with(db, 10)
    async with ahead_of(db, account_id, ledger.reserve(db, [reservation(account_id)])) as (tx, waiting):
        await store.set_low_level(tx, account_id, 10)
    assert (await waiting, await warnings(db)) == ([RESERVE_RESULT_HELD], [9])


async def test_a_settlement_that_waits_has_locked_no_hold_and_charges_none_twice(db):
    own = reservation(await account_with(db, 10))
    await ledger.reserve(db, [own])
    charge = [Settlement(job_id=own.job_ids[0], account_id=own.account_id, accepted=True)]
    async with ahead_of(db, own.account_id, ledger.settle(db, charge)) as (tx, waiting):
        await hold_store.settle_holds(tx, charge)
    await waiting
    [books] = await store.list_ledgers(db, Page(HIGHEST_ID, 10))
    assert (books["available"], books["reserved"], books["used"], books["usage"]) == (9, 0, 1, 1)


async def test_racing_batches_over_several_accounts_keep_the_books(db):
    chooser = random.Random(1)
    accounts = [await account_with(db, credits) for credits in (40, 150, 1000)]
    asked = [reservation(chooser.choice(accounts), chooser.randint(1, 3)) for _ in range(200)]
    charged = set()

    async def submit(batch):
        results = await ledger.reserve(db, batch)
        held = [each for each, result in zip(batch, results, strict=True) if result == RESERVE_RESULT_HELD]
        charges = [Settlement(job_id=job, account_id=r.account_id, accepted=True) for r in held for job in r.job_ids]
        await ledger.settle(db, charges)
        charged.update((each.account_id, each.job_id) for each in charges)

    await asyncio.gather(*(submit(chooser.sample(asked, 5)) for _ in range(100)))
    for books in await store.list_ledgers(db, Page(HIGHEST_ID, 10)):
        jobs = sum(account_id == books["account_id"] for account_id, _ in charged)
        assert (books["reserved"], books["used"], books["usage"], books["charged_holds"]) == (0, jobs, jobs, jobs)
        assert jobs > 30
