"""What the dispatcher does about streams, in virtual time."""

import asyncio
import functools

import pytest

from sendy.suppression.v1.internal_pb2 import CheckResponse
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


@in_virtual_time
async def test_bulk_mail_that_can_have_no_link_waits_and_says_why():
    rig = Rig()
    [job], with_own_link = queue_bulk(rig, "a", content=MESSAGE), queue_bulk(rig, "a")

    await rig.all_become("accepted", with_own_link, 2)

    assert job.status == "queued" and "SENDY_PUBLIC_URL" in job.reports[0].error.message
    assert rig.relay.tries == 1


@in_virtual_time
async def test_only_the_default_stream_goes_on_the_word_of_the_first_releases_suppression():
    rig = Rig()
    streams_checked = False

    async def check(request, **_):
        return CheckResponse(reasons=[""] * len(request.recipients), streams_checked=streams_checked)

    rig.suppression.Check = check
    digest, receipt = rig.intake.queue("a", 2)
    digest.leased.stream, receipt.leased.stream = "digest", "default"

    await rig.all_become("accepted", [receipt], 2)
    assert (digest.status, digest.reports[0].error.code) == ("queued", "suppression_check_unavailable")
    streams_checked = True
    await rig.all_become("accepted", [digest], 10)
