"""Daily figures and the automatic pause, on a real queue in process."""

import asyncio
import random
from collections import Counter
from datetime import UTC, date, timedelta

import psycopg
import pytest
from pydantic import SecretStr

from sendy.events.v1.events_pb2 import AccountEvent
from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.stats_pb2 import ListAllStatsRequest, ListBounceRatesRequest
from sendy_common.db.database import Database
from sendy_common.delivery import DELIVERY_STATUSES
from sendy_common.fields import new_id
from sendy_common.rpc.auth import Caller
from sendy_deploy import services
from sendy_intake.accounts.pausing import resume
from sendy_intake.figures import store
from sendy_intake.figures.counting import Counting
from sendy_intake.figures.servicers import Stats
from sendy_intake.jobs import lifecycle
from sendy_intake.retention import erasure_store, pruning
from sendy_intake.retention.erasure import erase_jobs
from sendy_intake.tables import FIGURES
from tests.deploy.test_migrations import at_first_release
from tests.support.queue import open_queue

pytestmark = pytest.mark.anyio

# Queued first, and ended by an update.
ADD_QUEUED = """
    INSERT INTO jobs (id, email_id, account_id, recipient, recipient_key, size_bytes, next_attempt_at, created_at,
        updated_at)
    SELECT id, id, $2, $3::text, $3::text, 1, now(), now(), now() FROM unnest($1::uuid[]) id
"""
END = """
    UPDATE jobs SET status = 'accepted', delivery_status = $2, next_attempt_at = NULL,
        ended_at = clock_timestamp() - $3::interval
    WHERE id = ANY($1::uuid[])
"""


async def shown(db, page_size=0, **filters):
    figures, cursor = Counter(), ""
    while True:
        request = ListAllStatsRequest(limit=page_size, cursor=cursor, **filters)
        page = await Stats(db).list_all_stats(request, Caller())
        for row in page.data:
            figures.update({(row.date, row.account_id, row.stream, name): getattr(row, name) for name in FIGURES})
        if not (cursor := page.next_cursor):
            return +figures


async def counted(db):
    figures = Counter()
    columns = "account_id, stream, status, delivery_status, unsubscribed, ended_at, opened_at, clicked_at"
    for job in await db.fetch(f"SELECT {columns} FROM jobs WHERE ended_at IS NOT NULL"):
        key = str(job["ended_at"].astimezone(UTC).date()), job["account_id"], job["stream"]
        names = job["status"], job["delivery_status"], job["unsubscribed"] and "unsubscribed"
        names += job["opened_at"] and "opened", job["clicked_at"] and "clicked"
        names += (job["status"] == "failed" and job["delivery_status"] in ("bounced", "complained") and "refused",)
        figures.update((*key, name) for name in names if name in FIGURES)
    return figures


async def sent(db, account_id, jobs, outcome="unknown", *, to="ada@example.org", ago=timedelta()):
    job_ids = [new_id() for _ in range(jobs)]
    await db.execute(ADD_QUEUED, job_ids, account_id, to)
    await db.execute(END, job_ids, outcome, ago)
    return job_ids


async def pause_reason(counting, account_id):
    await counting.run_once()
    row = await counting.db.fetchrow("SELECT paused, pause_reason FROM accounts WHERE id = $1", account_id)
    assert row["paused"] == bool(row["pause_reason"])
    return row["pause_reason"]


@pytest.fixture
async def rig(postgres):
    async with open_queue(postgres) as opened:
        yield opened


async def test_the_figures_equal_a_count_of_the_jobs_whatever_is_repeated_raced_or_rolled_back(rig):
    chooser, db = random.Random(1), rig.db
    accounts, job_ids = [await rig.account() for _ in range(2)], []
    for account_id in accounts:
        await rig.stream(account_id, "news")

    async def add():
        job_ids.extend(await rig.add(chooser.choice(accounts), 4, stream=chooser.choice(("default", "news"))))

    async def attempt():
        leased = await rig.lease(3)
        for _ in range(2):
            await rig.report(leased, chooser.choice((pb.VERDICT_ACCEPTED, pb.VERDICT_RETRY, pb.VERDICT_FAILED)))

    async def give_feedback():
        status = chooser.choice(DELIVERY_STATUSES[1:])
        await rig.queue.change(chooser.sample(job_ids, 3), lambda job: lifecycle.record_feedback(job, status, ""))

    async def cancel():
        await rig.queue.change(chooser.sample(job_ids, 2), lifecycle.cancel)

    async def unsubscribe():
        await db.execute("UPDATE jobs SET unsubscribed = true WHERE id = $1", chooser.choice(job_ids))
        await rig.queue.change(job_ids[::3], lifecycle.record_open)
        await rig.queue.change(job_ids[::4], lambda job: lifecycle.record_click(job, "https://shop.example"))

    async def crash_in_a_fold():
        with pytest.raises(ZeroDivisionError):
            async with db.transaction() as tx:
                await store.fold(tx)
                raise ZeroDivisionError

    await add()
    steps = (add, add, attempt, give_feedback, cancel, unsubscribe, crash_in_a_fold, Counting(db).run_once)
    for _ in range(40):
        await asyncio.gather(*(step() for step in chooser.choices(steps, k=4)))
        assert await shown(db) == await counted(db)

    assert {name for *_, name in await counted(db)} | {"refused"} == set(FIGURES)
    assert await db.fetch("SELECT day FROM missing_figures('-infinity', 'infinity')") == []


async def test_erasure_and_retention_change_no_figure(rig):
    job_ids = await rig.add(await rig.account(), 3)
    await rig.queue.change(job_ids, lambda job: lifecycle.record_feedback(job, "bounced", "No such user"))
    before = await shown(rig.db)

    await erase_jobs(rig.queue, job_ids, None)
    await pruning.prune(rig.db, -1, -1)

    assert await rig.db.fetchval("SELECT count(*) FROM job_events") == 0
    assert await shown(rig.db) == before and before.total() == 6


async def test_a_late_bounce_counts_on_the_day_its_job_ended_and_pages_miss_nothing(rig):
    accounts = [await rig.account() for _ in range(3)]
    for days in range(4):
        for account_id in accounts:
            job_ids = await sent(rig.db, account_id, 2, "delivered", ago=timedelta(days=days))
            await rig.db.execute("UPDATE jobs SET stream = 'a_b' WHERE id = $1", job_ids[0])
        if days == 1:
            await Counting(rig.db).run_once()
    await rig.db.execute("UPDATE jobs SET delivery_status = 'bounced' WHERE id = $1", job_ids[1])
    everything = await counted(rig.db)
    first_day = min(day for day, *_ in everything)

    assert everything[first_day, accounts[-1], "default", "bounced"] == 1
    assert [await shown(rig.db, size) for size in (1, 5, 24)] == [everything] * 3
    narrowed = await shown(rig.db, 1, start=first_day, end=first_day, account_id=accounts[0], stream="A_B")
    assert narrowed == {(first_day, accounts[0], "a_b", name): 1 for name in ("accepted", "delivered")}
    assert await shown(rig.db, end=str(date.fromisoformat(first_day) - timedelta(days=1))) == {}


async def test_an_upgrade_counts_the_old_jobs(postgres):
    url, job_ids = at_first_release(postgres), [new_id() for _ in range(30)]
    with psycopg.connect(url, autocommit=True, cursor_factory=psycopg.RawCursor) as old:
        old.execute(ADD_QUEUED, (job_ids, new_id(), "ada@example.org"))
        old.execute(END, (job_ids, "delivered", timedelta(days=400)))
    services.migrate("intake", url)

    async with Database(SecretStr(url)) as db:
        assert await shown(db) == await counted(db) != {}
        assert await db.fetchval("SELECT recount_figures()") == 0


async def test_a_figure_that_is_wrong_is_found_and_can_be_mended(rig):
    account_id = await rig.account()
    await sent(rig.db, account_id, 3)
    await Counting(rig.db).run_once()
    await rig.db.execute("UPDATE daily_figures SET accepted = 1")

    assert [
        row["accepted"] for row in await store.list_missing(rig.db, await store.last_day_before(rig.db, date.max))
    ] == [2]
    assert await rig.db.fetchval("SELECT recount_figures()") == 1
    assert await shown(rig.db) == await counted(rig.db)


async def test_a_job_ends_while_every_total_is_locked(rig):
    account_id = await rig.account()
    await sent(rig.db, account_id, 1)
    await rig.add(account_id)
    async with rig.db.transaction() as tx:
        await store.fold(tx)
        await tx.execute("LOCK daily_figures, recent_outcomes")
        await rig.report(await rig.lease(), pb.VERDICT_ACCEPTED)

    assert (await shown(rig.db)).total() == 2


@pytest.mark.parametrize(("outcome", "kind"), [("bounced", "bounce"), ("complained", "complaint")])
async def test_an_account_is_paused_once_when_it_passes_a_limit_over_500_jobs(rig, outcome, kind):
    counting = Counting(rig.db, **{f"max_{kind}_rate": 0.1})
    at_the_limit, small = await rig.account(), await rig.account()
    await sent(rig.db, at_the_limit, 450)
    await sent(rig.db, at_the_limit, 50, outcome)
    await sent(rig.db, small, 499, outcome)
    assert [await pause_reason(counting, each) for each in (at_the_limit, small)] == ["", ""]

    await sent(rig.db, at_the_limit, 1, outcome)
    reason = await pause_reason(counting, at_the_limit)
    await sent(rig.db, at_the_limit, 1, outcome)

    assert reason == f"Paused automatically: its {kind} rate passed 10%, with 51 of 501 recent jobs."
    assert await pause_reason(counting, at_the_limit) == reason
    [row] = await rig.db.fetch("SELECT events FROM account_outbox")
    [event] = map(AccountEvent.FromString, row["events"])
    assert (event.type, event.account_id, event.actor, event.reason) == (
        "account.paused",
        at_the_limit,
        "system",
        reason,
    )


async def test_nobody_is_paused_by_default(rig):
    account_id = await rig.account()
    await sent(rig.db, account_id, 600, "bounced")

    assert await pause_reason(Counting(rig.db), account_id) == ""


async def test_simulator_mail_canceled_jobs_and_erasure_neither_raise_nor_lower_the_rate(rig):
    account_id = await rig.account()
    real = await sent(rig.db, account_id, 3) + await sent(rig.db, account_id, 1, "bounced")
    simulated = await sent(rig.db, account_id, 600, "bounced", to="bounce@simulator.test")
    await rig.queue.change(await rig.add(account_id, 5), lifecycle.cancel)
    await erasure_store.erase_recipients(rig.db, simulated[:100])
    await erasure_store.erase_recipients(rig.db, real)

    assert await pause_reason(Counting(rig.db, 0.1), account_id) == ""
    [rate] = (await Stats(rig.db).list_bounce_rates(ListBounceRatesRequest(), Caller())).data
    assert (rate.jobs, rate.bounced, rate.bounce_rate) == (4, 1, 0.25)


async def test_resuming_starts_the_count_afresh_though_earlier_mail_still_bounces(rig):
    counting, account_id = Counting(rig.db, 0.1), await rig.account()
    still_to_bounce = await sent(rig.db, account_id, 400)
    await sent(rig.db, account_id, 100, "bounced")
    assert await pause_reason(counting, account_id)

    await resume(rig.db, account_id, Caller())
    await rig.db.execute("UPDATE jobs SET delivery_status = 'bounced' WHERE id = ANY($1::uuid[])", still_to_bounce)
    await sent(rig.db, account_id, 499, "bounced")
    assert await pause_reason(counting, account_id) == ""

    await sent(rig.db, account_id, 1)
    assert "499 of 500" in await pause_reason(counting, account_id)


async def test_recent_is_a_day_and_reaches_back_a_week_only_for_want_of_jobs(rig):
    counting = Counting(rig.db, 0.1)
    good_past, slow, long_ago = [await rig.account() for _ in range(3)]
    await rig.db.execute("UPDATE accounts SET counted_since = now() - interval '30 days'")  # as if made then
    await sent(rig.db, good_past, 1000, ago=timedelta(days=2))
    await sent(rig.db, good_past, 440)
    await sent(rig.db, slow, 440, ago=timedelta(days=5))
    await sent(rig.db, long_ago, 440, ago=timedelta(days=8))
    for account_id in good_past, slow, long_ago:
        await sent(rig.db, account_id, 60, "bounced")

    assert [bool(await pause_reason(counting, each)) for each in (good_past, slow, long_ago)] == [True, True, False]
