"""What the dispatcher does about streams, in virtual time."""

import asyncio
import functools

import pytest

from tests.support.dispatching import MESSAGE, Rig, until
from tests.support.virtual_time import run_in_virtual_time

WITH_OWN_LINK = b"List-Unsubscribe: <https://example.com/leave>\r\n" + MESSAGE
NARROW_PROVIDERS = ["rate=20", "rate=20&concurrency=8", "rate=5", "concurrency=1"]


def in_virtual_time(test):
    return functools.wraps(test)(lambda **arguments: run_in_virtual_time(lambda: test(**arguments)))


def queue_bulk(rig, account, count=1, content=WITH_OWN_LINK):
    jobs = rig.intake.queue(account, count, content=content)
    for job in jobs:
        job.leased.bulk = True
    return jobs


def noting_starts(rig):
    """Whether each send was of bulk mail, in order."""
    started, send = [], rig.relay.send

    def note(outgoing):
        started.append(outgoing.job.bulk)
        return send(outgoing)

    rig.relay.send = note
    return started


@pytest.mark.parametrize("options", NARROW_PROVIDERS)
@pytest.mark.parametrize("sender", ["a", "other"])
@in_virtual_time
async def test_a_transactional_job_passes_the_bulk_jobs_that_the_dispatcher_holds(options, sender):
    rig = Rig(f"smtp://first?{options}")
    rig.relay.seconds = 0.1
    started, own, _ = noting_starts(rig), queue_bulk(rig, "a", 400), queue_bulk(rig, "b", 400)
    await asyncio.sleep(5)

    for waiting in own:  # as intake leases the transactional job first
        waiting.due_at = float("inf")
    [job] = rig.intake.queue(sender)
    await until(lambda: job.status != "queued", 1)
    before = len(started)
    await rig.all_become("accepted", [job], 2)

    assert started.index(False) - before <= 2


@pytest.mark.parametrize("options", NARROW_PROVIDERS)
@in_virtual_time
async def test_bulk_mail_gets_a_tenth_beside_another_accounts_transactional_flood(options):
    rig = Rig(f"smtp://first?{options}")
    started = noting_starts(rig)
    queue_bulk(rig, "a", 400)
    rig.intake.queue("flood", 600)

    await until(lambda: len(started) >= 400, 120)

    assert 27 <= sum(started[100:400]) <= 45


@pytest.mark.parametrize(("send_seconds", "most_bulk"), [(0.1, 75), (1, 100)])
@in_virtual_time
async def test_many_bulk_senders_do_not_crowd_out_a_transactional_flood(send_seconds, most_bulk):
    """Bulk also takes a connection that comes free before the next lease, which at a slow relay it keeps for long."""
    rig = Rig("smtp://first?concurrency=8")
    rig.relay.seconds = send_seconds
    started = noting_starts(rig)
    for number in range(8):
        queue_bulk(rig, f"bulk-{number}", 100)
    rig.intake.queue("flood", 600)

    await until(lambda: len(started) >= 400, 120)

    assert 27 <= sum(started[100:400]) <= most_bulk


@pytest.mark.parametrize("bulk_route", ["", "stuck"])
@in_virtual_time
async def test_bulk_jobs_that_are_held_for_long_leave_room_for_their_accounts_transactional_job(bulk_route):
    rig = Rig("smtp://first?rate=5,smtp://second?name=stuck&default=false")
    rig.relays[1].seconds = 100
    digests = [job for account in "abcd" for job in queue_bulk(rig, account, 100)]
    for waiting in digests:
        waiting.leased.route = bulk_route
    rig.intake.queue("flood", 200)
    await asyncio.sleep(5)

    for waiting in digests:  # as intake leases the transactional job first
        waiting.due_at = float("inf")
    await rig.all_become("accepted", [job for account in "abcd" for job in rig.intake.queue(account)], 3)


@in_virtual_time
async def test_bulk_mail_goes_while_the_relay_hangs_on_both_kinds_of_another_accounts_mail():
    rig = Rig("smtp://first?concurrency=8")
    rig.relay.answer = lambda job: asyncio.sleep(100) if job.account_id == "stuck" else None
    queue_bulk(rig, "stuck", 3)
    rig.intake.queue("stuck", 50)
    await asyncio.sleep(2)

    await rig.all_become("accepted", queue_bulk(rig, "a", 3), 2)


@in_virtual_time
async def test_bulk_mail_that_can_have_no_link_waits_and_says_why():
    rig = Rig()
    [job], with_own_link = queue_bulk(rig, "a", content=MESSAGE), queue_bulk(rig, "a")

    await rig.all_become("accepted", with_own_link, 2)

    assert job.status == "queued" and "SENDY_PUBLIC_URL" in job.reports[0].error.message
    assert rig.relay.tries == 1
