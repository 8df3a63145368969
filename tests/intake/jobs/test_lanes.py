"""How a lease is shared among accounts and routes, and what it costs."""

import asyncio
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_intake.jobs import bodies, lanes_store, store
from sendy_intake.jobs.lanes import Room
from sendy_intake.jobs.leases import LONGEST_RENEWAL
from sendy_intake.jobs.reschedule import reschedule
from tests.support.queue import LEASE, by_account, open_queue

pytestmark = pytest.mark.anyio
TOMORROW = datetime.now(UTC) + timedelta(1)


@pytest.fixture
async def rig(postgres):
    async with open_queue(postgres) as opened:
        yield opened


async def test_a_small_account_is_served_at_once_and_a_backlog_takes_the_rest(rig):
    large, small = await rig.account(), await rig.account()
    await rig.add(large, 300)
    await rig.add(small, 2)

    assert by_account(await rig.lease(50)) == {large: 48, small: 2}


async def test_leases_of_one_job_go_round_the_accounts(rig):
    accounts = [await rig.account() for _ in range(4)]
    for account in accounts:
        await rig.add(account, 5)

    served = [(await rig.lease(1)).jobs[0].account_id for _ in range(8)]

    assert sorted(served[:4]) == sorted(served[4:]) == sorted(accounts)


async def test_an_account_or_a_route_gets_no_more_than_its_room(rig):
    full, limited, usual = [await rig.account() for _ in range(3)]
    dead, narrow = await rig.account("a"), await rig.account("b", "a")
    for account in (full, limited, usual, dead, narrow):
        await rig.add(account, 20)

    leased = await rig.lease(
        100, max_jobs_per_account=10, account_room={full: 0, limited: 3}, route_room={"a": 0, "b,a": 2}
    )

    assert by_account(leased) == {limited: 3, usual: 10, narrow: 2}
    assert {job.account_id: job.route for job in leased.jobs} == {limited: "", usual: "", narrow: "b,a"}


async def test_many_lanes_on_a_slow_route_do_not_hide_another_routes(rig, monkeypatch):
    monkeypatch.setattr(lanes_store, "SPARE_LANES", 2)
    other = await rig.account()
    await rig.add(other, 2)
    await rig.lease(1)
    for _ in range(8):
        await rig.add(await rig.account("slow"))

    assert by_account(await rig.lease(2, route_room={"slow": 1}))[other] == 1


async def test_an_account_at_its_share_of_large_messages_gets_only_small_ones(rig):
    account = await rig.account()
    await rig.add(account, content=b"x" * (LARGE_MESSAGE_BYTES + 1))
    small = await rig.add(account)

    assert [job.id for job in (await rig.lease(small_only_accounts=[account])).jobs] == small
    assert len((await rig.lease()).jobs) == 1


async def test_probes_use_up_no_accounts_attempts_before_anothers(rig):
    few, many = await rig.account(), await rig.account()
    await rig.add(few, 3)
    await rig.add(many, 30)

    attempts = Counter()
    for _ in range(66):
        leased = await rig.lease(probe_routes=[""], route_room={"": 0})
        [job] = leased.jobs
        attempts[job.id] += 1
        await rig.report(leased, pb.VERDICT_RETRY)

    assert set(attempts.values()) == {2}


async def test_a_held_lane_waits_alone_even_if_it_gets_new_mail(rig):
    held, other = await rig.account(), await rig.account()
    await rig.add(held)
    await rig.report(await rig.lease(), pb.VERDICT_HANDED_BACK, lane_back_off_seconds=60)
    await rig.add(held)
    await rig.add(other)

    assert by_account(await rig.lease()) == {other: 1}
    await rig.db.execute("UPDATE lanes SET backed_off_until = now()")
    assert [job.attempts for job in (await rig.lease()).jobs] == [1, 1]


async def test_a_lane_wakes_when_a_waiting_job_is_brought_forward_or_its_account_resumes(rig):
    account = await rig.account()
    await rig.add(account, at=TOMORROW)
    assert not (await rig.lease()).jobs
    await rig.db.execute("UPDATE accounts SET paused = true")
    await rig.db.execute("UPDATE jobs SET next_attempt_at = now()")
    assert not (await rig.lease()).jobs

    await rig.db.execute("UPDATE accounts SET paused = false")

    assert by_account(await rig.lease()) == {account: 1}


async def test_no_job_is_stranded_or_leased_twice_when_submissions_and_leases_race(rig):
    chance = random.Random(1)
    accounts = [await rig.account() for _ in range(2)]
    leased = []

    async def lease():
        jobs = (await rig.lease(5)).jobs
        leased.extend(job.id for job in jobs)
        return jobs

    for _ in range(40):
        adding = [rig.add(chance.choice(accounts), chance.randint(1, 3)) for _ in range(3)]
        await asyncio.gather(*adding, lease(), lease(), lease())
        while await lease():
            pass
        assert await rig.db.fetchval("SELECT count(*) FROM jobs WHERE status = 'queued'") == 0
    assert len(leased) == len(set(leased))


async def test_a_submission_does_not_wait_for_its_lanes_lock(rig):
    account = await rig.account()
    await rig.add(account)
    await rig.lease()

    async with rig.db.transaction() as tx:
        assert await tx.execute("SELECT FROM lanes FOR UPDATE") == 1
        assert await rig.add(account)


async def test_an_empty_lease_reads_nothing_of_the_mail_that_waits(rig):
    for _ in range(30):
        await rig.add(await rig.account(), 20, at=TOMORROW)
    await rig.lease()
    counted = """SELECT sum(pg_stat_get_xact_tuples_fetched(oid)) + sum(pg_stat_get_xact_tuples_returned(oid))
        FILTER (WHERE relkind = 'r') FROM pg_class WHERE relname ~ '^(jobs|lanes|accounts)'"""

    async with rig.db.send_path.transaction() as tx:
        before = await tx.fetchval(counted)
        turn = await lanes_store.take_turn(tx, Room.of(pb.LeaseRequest(max_jobs=50)))
        assert (turn.lanes, turn.more, await tx.fetchval(counted)) == ([], False, before)


async def test_a_lease_is_not_renewed_without_limit(rig):
    [job_id] = await rig.add(await rig.account())
    held = [(job_id, (await rig.lease()).token)]
    assert await store.extend_leases(rig.db.send_path, held, LEASE, LONGEST_RENEWAL)

    await rig.db.execute("UPDATE jobs SET updated_at = now() - $1::interval", LONGEST_RENEWAL)

    assert not await store.extend_leases(rig.db.send_path, held, LEASE, LONGEST_RENEWAL)


@pytest.mark.parametrize("max_jobs", [1, 20])
async def test_transactional_mail_goes_before_bulk_which_still_gets_a_tenth(rig, max_jobs):
    account, other = await rig.account(), await rig.account()
    for owner in (account, other):
        await rig.add(owner, 100, stream=await rig.stream(owner, "digest"))
    await rig.add(account, 100)

    jobs = [job for _ in range(100 // max_jobs) for job in (await rig.lease(max_jobs)).jobs]

    bulk = [job for job in jobs if job.bulk]
    assert len(jobs) == 100 and 9 <= len(bulk) <= 11
    assert {(job.account_id, job.stream) for job in bulk} == {(account, "digest"), (other, "digest")}


async def test_an_account_has_a_room_for_each_kind_of_mail(rig):
    one, other = await rig.account(), await rig.account()
    for account in (one, other):
        await rig.add(account, 10, stream=await rig.stream(account, "digest"))
        await rig.add(account, 10)

    leased = await rig.lease(100, account_room={one: 3, other: 0}, account_bulk_room={one: 0, other: 2})

    assert Counter((job.account_id, job.bulk) for job in leased.jobs) == {(one, False): 3, (other, True): 2}


async def test_bulk_mail_takes_its_own_route_or_else_the_accounts(rig):
    apart, together = await rig.account("a"), await rig.account("a")
    await rig.db.execute("UPDATE accounts SET bulk_providers = '{b}' WHERE id = $1", apart)
    for account in (apart, together):
        await rig.add(account, 2, stream=await rig.stream(account, "digest"))
        await rig.add(account, stream=await rig.stream(account, "receipts", "transactional"))

    [probe] = (await rig.lease(1, probe_routes=["b"])).jobs
    routes = {(job.account_id, job.bulk): job.route for job in (await rig.lease()).jobs}

    assert (probe.account_id, probe.bulk) == (apart, True)
    assert routes == {(apart, True): "b", (apart, False): "a", (together, True): "a", (together, False): "a"}


@pytest.mark.parametrize("max_jobs", [1, 2, 20])
@pytest.mark.parametrize("kind", ["transactional", "bulk"])
async def test_an_account_with_many_streams_gets_no_more_turns_than_one_with_one(rig, max_jobs, kind):
    spread, other = await rig.account(), await rig.account()
    for number in range(40):
        await rig.add(spread, 2, stream=await rig.stream(spread, f"s{number}", kind))
    await rig.lease(1)
    await rig.add(other, 20, stream=await rig.stream(other, "only", kind))

    served = [job.account_id for _ in range(20 // max_jobs) for job in (await rig.lease(max_jobs)).jobs]
    assert other in served[:2] and served.count(other) == 10


async def test_rescheduling_changes_the_date_and_does_not_write_the_body_again(rig):
    dated = f"Subject: Hi\r\nDate: {format_datetime(TOMORROW)}\r\nTo: a\r\n".encode()
    job_ids = await rig.add(await rig.account(), at=TOMORROW, content=dated + random.Random(1).randbytes(2_000_000))
    stored = "SELECT email_id, xmin::text FROM bodies"
    before = await rig.db.fetchrow(stored)
    for hours in range(1, 4):
        await reschedule(rig.queue, job_ids, TOMORROW + timedelta(hours=hours))

    assert await rig.db.fetchrow(stored) == before
    moved = f"Subject: Hi\r\nDate: {format_datetime(TOMORROW + timedelta(hours=3))}\r\nTo: a\r\n".encode()
    assert (await bodies.read_chunk(rig.db, rig.queue.sealer, before["email_id"], 0)).startswith(moved)
