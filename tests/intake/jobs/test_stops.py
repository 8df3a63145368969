"""Once a job may not go, it does not: whatever it was doing at the time, and whatever the clock says."""

import threading

import pytest

from tests.support.account import ok, refused, tomorrow, unique_address
from tests.support.provider import Step
from tests.support.waiting import eventually


def purge(account):
    return ok(account.stack.admin.post(f"/accounts/{account.id}/purge"))


def close(account):
    ok(account.stack.admin.delete(f"/accounts/{account.id}"))


def leak(account):
    ok(account.stack.admin.delete(f"/accounts/{account.id}/api-keys/{account.key_id}?leaked=true"))


def ends(account):
    jobs = ok(account.stack.admin.get("/jobs", params={"account_id": account.id}))["data"]
    return [(job["status"], job.get("error", {}).get("code"), job["attempts"]) for job in jobs]


@pytest.mark.parametrize("stop", [purge, close, leak])
def test_jobs_in_flight_at_a_relay_that_greylists_are_not_tried_again(account, provider, stop):
    account, answer = account.with_new_key(), threading.Event()
    greylisted = Step(hold_rcpt=answer, rcpt="450 4.2.0 Greylisted")
    recipients = [provider.script(unique_address(), greylisted) for _ in range(3)]
    account.send(to=recipients)
    eventually(lambda: provider.hanging >= 3)
    told = stop(account)
    answer.set()

    eventually(lambda: ends(account) == [("failed", "canceled", 1)] * 3)
    assert not any(provider.stored[each] for each in recipients)
    assert told in (None, {"canceled": 0, "in_flight": 3})


@pytest.mark.parametrize("skew", ["30 s", "-30 s"])
def test_a_purge_covers_the_jobs_before_it_and_no_others_though_the_clock_has_jumped(stack, account, skew):
    account.send(to=[unique_address() for _ in range(20)], scheduled_at=tomorrow())
    shift = "UPDATE jobs SET updated_at = now() + $2::interval, created_at = now() + $2 WHERE account_id = $1"
    stack.sql("intake", shift, account.id, skew)

    assert purge(account) == {"canceled": 20}
    account.wait(account.send_job())
    assert ends(account) == [("accepted", None, 1)] + [("failed", "canceled", 0)] * 20
    account.wait_for_credits(99)


def test_nothing_more_goes_from_a_paused_account_that_is_closed_with_a_share_of_anothers_domain(stack, provider):
    owner, team, answer = stack.new_account(), stack.new_account(trusted=False), threading.Event()
    ok(stack.admin.post(f"/domains/{owner.domain}/shares", json={"account_id": team.id}))
    team.sender = owner.sender
    to = provider.script(unique_address(), Step(hold_rcpt=answer, rcpt="450 4.2.0 Greylisted"))
    team.send(to=to)
    eventually(lambda: provider.hanging)
    team.update(paused=True)
    team.jobs()  # so that its key is cached
    close(team)
    refused(team.post(team.email()), 401, "unauthenticated")
    answer.set()

    eventually(lambda: ends(team) == [("failed", "canceled", 1)])
    assert not provider.stored[to]
