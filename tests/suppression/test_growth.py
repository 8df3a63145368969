"""One account's long list, or its imports, cost other work little."""

import asyncio

import pytest
from pydantic import SecretStr

from sendy.suppression.v1.suppressions_pb2 import ImportSuppressionsRequest
from sendy_common.db.database import Database
from sendy_common.errors import SendyError
from sendy_common.fields import HIGHEST_ID, LOWEST_ID, Page, new_id
from sendy_common.rpc.auth import Caller
from sendy_suppression import servicers, store
from tests.support.reads import rows_read

pytestmark = pytest.mark.anyio


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database("suppression"))) as database:
        yield database


@pytest.mark.parametrize("analyzed_when_empty", [False, True])
async def test_a_check_and_a_list_by_a_rare_reason_read_only_what_they_return(db, analyzed_when_empty):
    account_id = new_id()
    asked = [(account_id, "rare@example.org"), (account_id, "free@example.org"), (LOWEST_ID, "rare@example.org")]
    asked = [(*each, "default") for each in asked]

    if analyzed_when_empty:
        await db.execute("VACUUM ANALYZE")
    await store.check(db.send_path, asked)  # plans it while the table is empty
    await store.add_entries(db, account_id, [("rare@example.org", "complaint", "")])
    await store.add_entries(db, account_id, [(f"{number}@example.org", "manual", "") for number in range(5000)])
    read, reasons = await rows_read(db.send_path, "suppressions", lambda tx: store.check(tx, asked))
    assert reasons == ["complaint", "", ""] and read <= 2 * len(asked)

    await db.execute("ANALYZE")
    page = Page(HIGHEST_ID, 50)
    read, [row] = await rows_read(
        db, "suppressions", lambda tx: store.list_entries(tx, account_id, "", "complaint", page)
    )
    assert row["address"] == "rare@example.org" and read < 10


async def test_a_check_on_a_stream_reads_two_rows_and_one_that_names_no_stream_finds_nothing(db):
    account_id = new_id()
    asked = [(account_id, "7@example.org", stream) for stream in ("digest", "news", "")]
    asked += [(account_id, "free@example.org", "digest"), (LOWEST_ID, "7@example.org", "digest")]

    await db.execute("VACUUM ANALYZE")
    await store.check(db.send_path, asked)
    await store.add_entries(db, account_id, [(f"{n}@example.org", "unsubscribe", "digest") for n in range(5000)])

    read, reasons = await rows_read(db.send_path, "suppressions", lambda tx: store.check(tx, asked))
    assert reasons == ["stream_unsubscribe", "", "", "", ""] and read <= 2 * len(asked)


async def test_a_flood_of_imports_takes_turns_and_is_refused_past_its_share(db, monkeypatch):
    monkeypatch.setattr(servicers, "MAX_WAITING_ENTRIES", 10_000)
    flooder, other = new_id(), new_id()
    request = ImportSuppressionsRequest(entries=[{"address": f"{number}@example.org"} for number in range(1000)])
    finished = []

    servicer = servicers.Suppressions(db, intake=None)

    async def run_import(account_id, request):
        await servicer.import_suppressions(request, Caller(account_id))
        finished.append(account_id)

    # The flood's first import waits for this row, and the others for their turn.
    async with db.transaction() as tx:
        await store.add_entries(tx, flooder, [("0@example.org", "manual", "")])
        flood = asyncio.gather(*(run_import(flooder, request) for _ in range(20)), return_exceptions=True)
        await asyncio.create_task(run_import(other, request))

    refusals = [each for each in await flood if each]
    assert finished == [other] + [flooder] * 5
    assert len(refusals) == 15 and all(isinstance(each, SendyError) and "quota" in each.message for each in refusals)
