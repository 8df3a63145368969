"""The queue of deliveries, worked by hand."""

from ipaddress import ip_network

import pytest
from pydantic import SecretStr

from sendy_common.db.database import Database
from sendy_common.fields import HIGHEST_ID, Page, new_id
from sendy_common.secrets.sealing import sealer
from sendy_webhooks import retention
from sendy_webhooks.deliveries import delivery_store, fanout, queue_store, worker
from sendy_webhooks.deliveries.messages import new_secret
from sendy_webhooks.deliveries.posting import Poster
from sendy_webhooks.endpoints import endpoint_store
from tests.support.reads import rows_read
from tests.support.topic import made_up_event
from tests.support.webhook_receiver import Receiver

KEY, OTHER_KEY = sealer(SecretStr("the right key")), sealer(SecretStr("another key"))


pytestmark = pytest.mark.anyio


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database("webhooks"))) as database:
        yield database


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


async def endpoint_with_backlog(db, account_id, url, events):
    endpoint = await endpoint_store.add(db, account_id, url, [], KEY.encrypt(new_secret().encode()))
    backlog = [made_up_event("job.queued", account_id=account_id) for _ in range(events)]
    await fanout.queue_deliveries(db, lambda: None, backlog)
    return endpoint["id"]


def new_worker(db, key):
    return worker.DeliveryWorker(db, Poster([ip_network("127.0.0.0/8")], None, timeout_seconds=200), key, retry_scale=1)


async def attempts(db, endpoint_id):
    return await db.fetchval("SELECT sum(attempts) FROM deliveries WHERE webhook_id = $1", endpoint_id)


async def test_a_wrong_key_uses_no_attempt_and_never_turns_an_endpoint_off(db, receiver):
    endpoint_id = await endpoint_with_backlog(db, new_id(), receiver.url, 1)
    await db.execute("UPDATE endpoints SET failing_since = now() - interval '100 hours'")
    for key in [OTHER_KEY] * 11 + [KEY]:
        assert not receiver.posts
        await db.execute("UPDATE deliveries SET next_attempt_at = now()")
        working = new_worker(db, key)
        await working.run_once()
        await working.finish(200)
    assert await attempts(db, endpoint_id) == 1
    assert len(receiver.taken()) == 1
    assert await db.fetchval("SELECT enabled AND failing_since IS NULL FROM endpoints")


async def test_an_account_cannot_pass_its_share_of_posts_by_replacing_its_hanging_endpoints(db, receiver, monkeypatch):
    monkeypatch.setattr(worker, "POSTS_PER_ACCOUNT", worker.POSTS_PER_ENDPOINT)
    greedy = new_id()
    receiver.answering.clear()

    working = new_worker(db, KEY)
    first = await endpoint_with_backlog(db, greedy, receiver.url, 20)
    await working.run_once()
    await endpoint_store.mark_deleted(db, greedy, first)
    second = await endpoint_with_backlog(db, greedy, receiver.url, 20)
    anothers = await endpoint_with_backlog(db, new_id(), receiver.url, 1)
    await working.run_once()
    assert [await attempts(db, each) for each in (first, second, anothers)] == [8, 0, 1]
    receiver.answering.set()
    await working.finish(200)


async def test_an_endpoint_that_is_dropped_during_fan_out_is_no_fault_of_the_event(db):
    gone = queue_store.Fanout(new_id(), "job.queued", new_id(), b"event", [queue_store.Target(new_id(), new_id())])
    assert await queue_store.add(db.send_path, [gone]) == 0


async def test_a_dead_endpoints_backlog_is_not_read_for_other_work_and_ends_in_time(db):
    url, page = "http://127.0.0.1:9/", Page(HIGHEST_ID, 50)
    owner = new_id()

    await queue_store.lease(db.send_path, {}, [], 8, 500, 60)  # plans it while the tables are empty
    small = await endpoint_with_backlog(db, owner, url, 2)
    dead = await endpoint_with_backlog(db, new_id(), url, 5000)
    await db.execute("ANALYZE")
    for pool, query, expected in (
        (db.send_path, lambda tx: queue_store.lease(tx, {}, [], 8, 500, 60), 10),
        (db, lambda tx: delivery_store.list_page(tx, small, "", page), 2),
        (db, lambda tx: delivery_store.list_page(tx, dead, "", page), 51),
        (db, lambda tx: delivery_store.list_page(tx, dead, "failed", page), 0),
    ):
        read, rows = await rows_read(pool, "deliveries", query)
        assert len(rows) == expected and read < 100
    await endpoint_store.mark_deleted(db, owner, small)
    read, deleted = await rows_read(db, "deliveries", lambda tx: delivery_store.delete_some_of(tx, small, 2000))
    assert deleted == 2 and read < 100

    for age, left in (("39 days", 5000), ("41 days", 0)):
        await db.execute("UPDATE deliveries SET created_at = now() - $1::text::interval", age)
        await retention.prune(db, retention_days=0)
        assert await db.fetchval("SELECT count(*) FROM deliveries") == left
