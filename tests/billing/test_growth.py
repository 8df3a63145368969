"""What billing keeps and reads as its history grows."""

from datetime import UTC, datetime, timedelta

import pytest
from pydantic import SecretStr

from sendy.billing.v1.internal_pb2 import RESERVE_RESULT_CANCELLED, RESERVE_RESULT_HELD, Reservation, Settlement
from sendy_billing import hold_store, ledger, retention, store
from sendy_common.db.database import Database
from sendy_common.fields import HIGHEST_ID, LOWEST_ID, Page, first_id_at, new_id
from tests.support.reads import rows_read

pytestmark = pytest.mark.anyio


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database("billing"))) as database:
        yield database


def reservation(account_id, *, days_old=0, jobs=1):
    submission_id = first_id_at(datetime.now(UTC) - timedelta(days=days_old))[:14] + new_id()[14:]
    return Reservation(submission_id=submission_id, account_id=account_id, job_ids=[new_id() for _ in range(jobs)])


async def test_old_reservations_are_pruned_and_no_late_call_leaves_a_credit_held(db, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_ROWS", 2)
    account_id = new_id()
    refused, charged, *half_done = (reservation(account_id, days_old=3) for _ in range(5))
    recent = reservation(account_id)

    await ledger.grant(db, account_id, 10, "invoice")
    async with db.transaction() as tx:
        await hold_store.add_holds(tx, [charged, *half_done])
    await ledger.settle(db, [Settlement(job_id=charged.job_ids[0], account_id=account_id, accepted=True)])
    await ledger.cancel(db, [refused, recent])

    await retention.prune(db)
    left = await store.list_reservation_ids(db, LOWEST_ID, HIGHEST_ID, 10)
    assert set(left) == {each.submission_id for each in (*half_done, recent)}
    results = await ledger.reserve(db, [refused, charged, recent, half_done[0]])
    assert results == [RESERVE_RESULT_CANCELLED] * 3 + [RESERVE_RESULT_HELD]
    await ledger.cancel(db, half_done)
    assert await store.get_credits(db, account_id) == {"available": 9, "reserved": 0, "low_at": None}
    await retention.prune(db)
    assert await store.list_reservation_ids(db, LOWEST_ID, HIGHEST_ID, 10) == [recent.submission_id]


async def test_a_reserve_reads_no_other_accounts_balance(db):
    account_id = new_id()
    await ledger.grant(db, account_id, 10, "invoice")
    await db.execute("ANALYZE")
    for _ in range(6):  # until it is prepared, with a plan for one account
        await ledger.reserve(db, [reservation(account_id)])
    await hold_store.open_balances(db, [new_id() for _ in range(1000)])

    asked = reservation(account_id)
    read, held = await rows_read(db.send_path, "balances", lambda tx: hold_store.hold_if_ordinary(tx, [asked]))
    assert held == {asked.submission_id} and read < 10


async def test_a_large_accounts_holds_are_not_read_for_another_accounts_work(db):
    large, small = sorted([new_id(), new_id()])
    few, cancelled = reservation(small, jobs=3), reservation(small)

    for account_id in (large, small):
        await ledger.grant(db, account_id, 10_000, "invoice")
    # The send path plans its statements now, while the tables are empty.
    await db.execute("ANALYZE")
    await ledger.cancel(db, [reservation(small)])
    await ledger.settle(db, [Settlement(job_id=new_id(), account_id=small)])
    await ledger.reserve(db, [reservation(large, jobs=10_000), few, cancelled])

    charge = [Settlement(job_id=few.job_ids[0], account_id=small, accepted=True)]
    settling, _ = await rows_read(db.send_path, "holds", lambda tx: hold_store.settle_holds(tx, charge))
    cancelling, _ = await rows_read(
        db.send_path, "holds", lambda tx: hold_store.cancel_reservations(tx, [cancelled.submission_id])
    )
    assert (settling, cancelling) == (1, 1)

    await db.execute("ANALYZE")
    listing, [row] = await rows_read(db, "holds", lambda tx: store.list_ledgers(tx, Page(HIGHEST_ID, 0)))
    assert (row["account_id"], row["held_holds"], row["charged_holds"], row["usage"]) == (small, 2, 1, 1)
    assert listing < 20
