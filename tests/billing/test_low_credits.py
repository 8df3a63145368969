"""The warning of low credits under racing reservations, and its metric."""

import asyncio

import grpc
import pytest
from prometheus_client import REGISTRY
from pydantic import SecretStr

from sendy.billing.v1.internal_pb2 import Reservation
from sendy.events.v1.events_pb2 import AccountEvent
from sendy_billing import ledger, low_credits
from sendy_common.db.database import Database
from sendy_common.fields import new_id

pytestmark = pytest.mark.anyio


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database("billing"))) as opened:
        yield opened


async def account_with(db, credits, low_at):
    account_id = new_id()
    await ledger.grant(db, account_id, credits, "first")
    await low_credits.set_level(db, account_id, low_at)
    return account_id


async def test_racing_and_repeated_reservations_warn_once(db):
    account_id = await account_with(db, 20, low_at=10)
    reservations = [Reservation(submission_id=new_id(), account_id=account_id, job_ids=[new_id()]) for _ in range(25)]
    await asyncio.gather(*(ledger.reserve(db, [each]) for each in reservations * 2))

    rows = await db.fetch("SELECT unnest(events) AS event FROM account_outbox ORDER BY id")
    events = [AccountEvent.FromString(row["event"]) for row in rows]
    assert [(event.type, event.available) for event in events] == [("credits.granted", 20), ("credits.low", 9)]


async def test_the_metric_names_open_accounts_for_as_long_as_they_are_low(db):
    low, at_level, closed = [await account_with(db, credits, low_at=10) for credits in (3, 10, 3)]

    class Intake:
        async def FindAccount(self, request, timeout):
            if request.id == closed:
                raise grpc.aio.AioRpcError(grpc.StatusCode.NOT_FOUND, grpc.aio.Metadata(), grpc.aio.Metadata())

    async def measured():
        await low_credits.measure(db, Intake())
        name = "sendy_low_credits_available"
        return [REGISTRY.get_sample_value(name, {"account_id": each}) for each in (low, at_level, closed)]

    assert await measured() == [3, None, None]
    await ledger.grant(db, low, 7, "top-up")
    assert await measured() == [None, None, None]
