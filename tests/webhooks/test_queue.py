"""The queue of deliveries, worked by hand."""

import asyncio
from collections import Counter
from dataclasses import replace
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


@pytest.fixture
async def poster():
    async with Poster([ip_network("127.0.0.0/8")], None, timeout_seconds=200) as opened:
        yield opened


async def lease(db, already_open=(), limits=worker.LIMITS):
    by_endpoint, by_account = (Counter(row[name] for row in already_open) for name in ("webhook_id", "account_id"))
    return await queue_store.lease(db.send_path, by_endpoint, by_account, limits, 600)


def outcome(leased, error=""):
    ending = ("pending", 500, error, 60) if error else ("succeeded", 204, "", None)
    return queue_store.Outcome(leased["id"], leased["webhook_id"], leased["attempts"], *ending)


async def attempts(db, endpoint_id):
    return await db.fetchval("SELECT sum(attempts) FROM deliveries WHERE webhook_id = $1", endpoint_id)


async def test_a_wrong_key_uses_no_attempt_and_never_turns_an_endpoint_off(db, poster, receiver):
    endpoint_id = await endpoint_with_backlog(db, new_id(), receiver.url, 1)
    await db.execute("UPDATE endpoints SET failing_since = now() - interval '100 hours'")
    for key in [OTHER_KEY] * 11 + [KEY]:
        assert not receiver.posts
        await db.execute("UPDATE deliveries SET next_attempt_at = now()")
        working = worker.DeliveryWorker(db, poster, key, retry_scale=1)
        await working.run_once()
        await working.finish(200)
    assert await attempts(db, endpoint_id) == 1
    assert len(receiver.taken()) == 1
    assert await db.fetchval("SELECT enabled AND failing_since IS NULL FROM endpoints")


async def test_an_account_cannot_pass_its_share_of_posts_by_replacing_its_hanging_endpoints(
    db, poster, receiver, monkeypatch
):
    monkeypatch.setattr(worker, "LIMITS", replace(worker.LIMITS, per_account=8))
    greedy = new_id()
    receiver.answering.clear()

    working = worker.DeliveryWorker(db, poster, KEY, retry_scale=1)
    first = await endpoint_with_backlog(db, greedy, receiver.url, 20)
    await working.run_once()
    await endpoint_store.mark_deleted(db, greedy, first)
    second = await endpoint_with_backlog(db, greedy, receiver.url, 20)
    anothers = await endpoint_with_backlog(db, new_id(), receiver.url, 1)
    await working.run_once()
    assert [await attempts(db, each) for each in (first, second, anothers)] == [8, 0, 1]
    receiver.answering.set()
    await working.finish(200)


async def test_accounts_take_turns_however_many_endpoints_each_has(db, receiver):
    large, small = new_id(), new_id()
    for account_id in (large, large, large, small):
        await endpoint_with_backlog(db, account_id, receiver.url, 8)
    leased = await lease(db, limits=replace(worker.LIMITS, shared=12, reserve=0))
    assert Counter(row["account_id"] for row in leased) == {large: 6, small: 6}
    assert sorted(Counter(row["webhook_id"] for row in leased).values()) == [2, 2, 2, 6]


async def test_posts_that_hang_leave_room_for_another_account_but_not_for_a_failing_endpoint(db, receiver):
    limits, hanging = replace(worker.LIMITS, shared=20, reserve=20), []
    for _ in range(12):
        await endpoint_with_backlog(db, new_id(), receiver.url, 10)
        hanging += await lease(db, hanging, limits)
    assert limits.shared < len(hanging) < limits.shared + limits.reserve
    assert await lease(db, hanging, limits) == []

    failing, working = [await endpoint_with_backlog(db, new_id(), receiver.url, 1) for _ in range(2)]
    await db.execute("UPDATE endpoints SET failing_since = now() WHERE id = $1", failing)
    assert [row["webhook_id"] for row in await lease(db, hanging, limits)] == [working]

    for _ in range(12):
        await endpoint_with_backlog(db, new_id(), receiver.url, 1)
    assert len(hanging + await lease(db, hanging, limits)) == limits.shared + limits.reserve


async def test_replicas_that_lease_at_once_never_get_the_same_delivery(db, receiver):
    await endpoint_with_backlog(db, new_id(), receiver.url, 200)
    leased = []
    while found := [row["id"] for rows in await asyncio.gather(*(lease(db) for _ in range(4))) for row in rows]:
        leased += found
    assert len(leased) == len(set(leased)) == 200


@pytest.mark.parametrize(
    ("errors", "failing_hours", "told_hours"),
    [(("", ""), None, 0), (("no", ""), None, 0), (("", "no"), 0, 0), (("no", "no"), 5, 5)],
)
async def test_outcomes_that_are_recorded_together_count_in_order(db, receiver, errors, failing_hours, told_hours):
    await endpoint_with_backlog(db, new_id(), receiver.url, 2)
    outcomes = [outcome(row, error) for row, error in zip(await lease(db), errors, strict=True)]
    await db.execute("UPDATE endpoints SET failing_since = now() - interval '5 hours'")
    assert [seconds // 3600 for seconds in await queue_store.record(db.send_path, outcomes)] == [told_hours] * 2
    assert await db.fetchval("SELECT extract(hour FROM now() - failing_since) FROM endpoints") == failing_hours
    stored = {row["id"]: (row["status"], row["error"]) for row in await db.fetch("SELECT * FROM deliveries")}
    assert stored == {each.id: (each.status, each.error) for each in outcomes}


async def test_a_late_outcome_does_not_overwrite_a_later_attempt(db, receiver):
    await endpoint_with_backlog(db, new_id(), receiver.url, 1)
    [first] = await lease(db)
    await db.execute("UPDATE deliveries SET next_attempt_at = now()")
    await lease(db)
    await queue_store.record(db.send_path, [outcome(first)])
    assert await db.fetchrow("SELECT status, attempts FROM deliveries") == {"status": "pending", "attempts": 2}


async def test_an_endpoint_that_is_dropped_during_fan_out_is_no_fault_of_the_event(db):
    gone = queue_store.Fanout(new_id(), "job.queued", new_id(), b"event", [queue_store.Target(new_id(), new_id())])
    assert await queue_store.add(db.send_path, [gone]) == 0


async def test_a_dead_endpoints_backlog_is_not_read_for_other_work_and_ends_in_time(db):
    url, page = "http://127.0.0.1:9/", Page(HIGHEST_ID, 50)
    owner = new_id()

    await lease(db)  # plans both while the tables are empty
    await queue_store.record(db.send_path, [])
    small = await endpoint_with_backlog(db, owner, url, 2)
    dead = await endpoint_with_backlog(db, new_id(), url, 5000)
    await db.execute("ANALYZE")
    failures = [
        outcome(row, "no") for row in await db.fetch("SELECT id, webhook_id, 1 AS attempts FROM deliveries LIMIT 10")
    ]
    for pool, query, expected in (
        (db.send_path, lambda tx: queue_store.lease(tx, {}, {}, replace(worker.LIMITS, per_endpoint=8), 60), 10),
        (db.send_path, lambda tx: queue_store.record(tx, failures), 10),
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
