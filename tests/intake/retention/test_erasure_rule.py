"""The rule of erasure in process: in many batches, and when it is cut short."""

import pytest

from sendy.events.v1.events_pb2 import JobEvent
from sendy.intake.v1.admin_pb2 import CreateErasureRequest
from sendy.intake.v1.internal_erasures_pb2 import ListErasedJobsRequest
from sendy_common.rpc.auth import Caller
from sendy_intake.retention import erasure, servicers
from tests.support.queue import open_queue

pytestmark = pytest.mark.anyio


@pytest.fixture
async def rig(postgres):
    async with open_queue(postgres) as opened:
        yield opened


async def unpublished(rig):
    return [JobEvent.FromString(row["event"]) for row in await rig.db.fetch("SELECT unnest(events) event FROM outbox")]


async def test_any_number_of_jobs_are_erased_once_and_give_their_credits_back(rig):
    account_id = await rig.account(credits=250)
    *job_ids, spared = await rig.add(account_id, 250, tags=[("user", "7")])

    assert [await erasure.erase_jobs(rig.queue, job_ids, None) for _ in range(2)] == [249, 0]

    assert await rig.available(account_id) == 249
    assert {each.job_id for each in await unpublished(rig) if each.recipient or each.tags} == {spared}
    assert await rig.db.fetchval("SELECT count(*) FROM bodies") == 1


async def test_an_erasure_that_is_cut_short_is_finished(rig, monkeypatch):
    job_ids = await rig.add(await rig.account())
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(erasure, "_erase_copies", None)
        await erasure.erase_jobs(rig.queue, job_ids, None)
    assert any(each.recipient for each in await unpublished(rig))

    await erasure.finish_erasures(rig.db)

    assert not any(each.recipient for each in await unpublished(rig))
    assert await rig.db.fetchval("SELECT stage FROM erased_emails") == "done"


async def test_a_long_search_goes_on_by_its_cursor_and_the_list_of_erasures_by_its_pages(rig, monkeypatch):
    for name, value in {"SEARCHED_JOBS": 2, "SEARCH_SECONDS": 0, "LISTED_EMAILS": 2}.items():
        monkeypatch.setattr(servicers, name, value)
    account_id = await rig.account()
    job_ids = [job_id for _ in range(5) for job_id in await rig.add(account_id)]
    request, counts = CreateErasureRequest(address=f"hi@{account_id}.example"), []
    while not counts or request.cursor:
        result = await servicers.Erasures(rig.queue).create_erasure(request, Caller(account_id))
        request.cursor = result.next_cursor
        counts.append(result.other_emails)
    assert counts == [2, 2, 1]

    log = servicers.ErasureLog(rig.db)
    pages = [await log.list_erased_jobs(ListErasedJobsRequest(), Caller())]
    while pages[-1].HasField("next"):
        pages.append(await log.list_erased_jobs(pages[-1].next, Caller()))
    assert sorted(job.id for page in pages for job in page.jobs if job.keeps_recipient) == job_ids
