"""An account's `retention_days`, and closing one with and without `erase`."""

import re
import uuid
from unittest.mock import ANY

import pytest

from tests.support.account import job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.command import Command
from tests.support.console import text_of
from tests.support.traces import traces_in_tables
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


@pytest.fixture
def hooked(account):
    """The account, with an endpoint that gets its jobs' events."""
    with Receiver() as receiver:
        account.webhook = ok(account.api.post("/webhooks", json={"url": receiver.url}))
        yield account
    account.stack.admin.delete(f"/accounts/{account.id}")


def marked_email(account, mark, **fields):
    return account.email(to=f"{mark}@example.org", subject=f"For {mark}", text=mark, **fields)


def posted(account):
    return ok(account.api.get(f"/webhooks/{account.webhook['id']}/deliveries", params={"status": "succeeded"}))["data"]


def test_retention_erases_only_what_ended_longer_ago_and_the_books_and_replays_hold(stack, hooked):
    old, young, elsewhere = (uuid.uuid4().hex for _ in range(3))
    account, other = hooked, stack.new_account()
    email = marked_email(account, old, tags=[{"name": "user", "value": old}])
    first = ok(account.post(email, f"welcome/{old}"), 202)
    [by_smtp] = job_ids_in(account.submit(account.message(f"To: {old}@example.org"), [f"{old}@example.org"]))
    ended = [first["jobs"][0]["id"], by_smtp]
    kept = ok(account.post(marked_email(account, young)), 202)["jobs"][0]["id"]
    foreign = ok(other.post(marked_email(other, elsewhere)), 202)["jobs"][0]["id"]
    waiting = account.send_job(scheduled_at=tomorrow())
    for owner, job_id in (*((account, each) for each in (*ended, kept)), (other, foreign)):
        owner.wait(job_id)
    eventually(lambda: account.used() == 3 and len(posted(account)) >= 9)
    assert {"intake.jobs.recipient", "intake.emails.subject"} <= traces_in_tables(stack, old)

    # Other tests compare each day's charges with the jobs that ended on it, so the jobs get their times back.
    move = "UPDATE jobs SET ended_at = ended_at + make_interval(days => $2) WHERE id = ANY($1::uuid[])"
    stack.sql("intake", move, [*ended, foreign], -31)
    try:
        assert account.update(retention_days=30)["retention_days"] == 30
        eventually(lambda: not any(account.job(each)["recipient"] for each in ended))
    finally:
        stack.sql("intake", move, [*ended, foreign], 31)

    eventually(lambda: traces_in_tables(stack, old) == set(), every=1)
    assert account.job(kept)["recipient"] and account.job(waiting)["recipient"] and other.job(foreign)["recipient"]
    assert [account.job(each)["status"] for each in ended] == ["accepted"] * 2
    assert ok(account.post(email, f"welcome/{old}"), 202)["id"] == first["id"]
    refused(account.post(email | {"text": "Other"}, f"welcome/{old}"), 409, "idempotency_conflict")
    account.wait_for_credits(96, reserved=1)
    assert account.used() == 3


@pytest.mark.parametrize("days", [-1, 36_501])
def test_an_impossible_retention_is_refused(stack, account, days):
    answer = stack.admin.patch(f"/accounts/{account.id}", json={"retention_days": days})
    assert "`retention_days`" in refused(answer, 400, "invalid_request")


@pytest.mark.slow
def test_closing_turns_webhooks_off_and_erasing_later_leaves_no_trace(stack, hooked):
    account, mark, sendy = hooked, uuid.uuid4().hex, Command.of(hooked)
    sent = ok(account.post(marked_email(account, mark)), 202)["jobs"][0]["id"]
    waiting = ok(account.post(marked_email(account, mark, scheduled_at=tomorrow())), 202)["jobs"][0]["id"]
    ok(account.api.post("/templates", json={"name": "welcome", "subject": mark, "text": mark}))
    entries = [{"address": f"{mark}-{number}@example.org"} for number in range(1000)]
    ok(account.api.post("/suppression-imports", json={"entries": entries}))
    ok(account.api.post("/suppressions", json={"address": f"{mark}-more@example.org"}))
    ok(stack.admin.post("/blocks", json={"address": f"{mark}-blocked@example.org", "account_id": account.id}))
    bystander, address = stack.new_account(), unique_address()
    ok(bystander.api.post("/suppressions", json={"address": address}))
    eventually(lambda: account.used() == 1)

    def endpoints():
        return stack.sql("webhooks", "SELECT enabled FROM endpoints WHERE account_id = $1", account.id)

    sendy("accounts", "close", account.id, "--yes")
    eventually(lambda: endpoints() == [(False,)])
    assert {"intake.jobs.recipient", "suppression.suppressions.address"} <= traces_in_tables(stack, mark)
    refused(stack.admin.delete(f"/accounts/{account.id}"), 404, "not_found")

    sendy("accounts", "close", account.id, "--erase", "--yes")
    eventually(lambda: endpoints() == [] and traces_in_tables(stack, mark) == set(), every=1)
    assert [ok(stack.admin.get(f"/jobs/{each}"))["status"] for each in (sent, waiting)] == ["accepted", "failed"]
    assert [day["accepted"] for day in ok(stack.admin.get("/usage", params={"account_id": account.id}))["data"]] == [1]
    log = sendy.json("audit-log", "--account", account.id, "--action=CloseAccount")
    assert [entry["detail"] for entry in log] == ["erase=true", ""]
    assert list(bystander.suppressed()) == [address]
    # Other tests of this stack put their own accounts' books wrong on purpose.
    eventually(
        lambda: not re.search(f"{account.id}|{sent}|{waiting}", sendy("audit", "--patience=0", exits=ANY).stdout)
    )


@pytest.mark.slow
def test_an_erased_account_says_so_once_its_last_job_has_ended(stack, account):
    job_id = account.send_job(to="tempfail@simulator.test")
    ok(stack.admin.delete(f"/accounts/{account.id}", params={"erase": "true"}))
    listed = {"search": account.id, "include_closed": "true"}
    eventually(lambda: ok(stack.admin.get("/accounts", params=listed))["data"][0].get("erased_at"), 60, every=0.5)
    assert ok(stack.admin.get(f"/jobs/{job_id}"))["recipient"] == ""


def test_closing_first_says_who_loses_a_shared_domain(stack, account, operator):
    sharer, page = stack.new_account(), f"/accounts/{account.id}/settings"
    sharer.update(name="Sister shop")
    seen = operator.get(page).text.rpartition('name="seen" value="')[2].partition('"')[0]
    ok(stack.admin.post(f"/domains/{account.domain}/shares", json={"account_id": sharer.id}))

    stale = text_of(operator.submit(page, "close", confirmation="Test", seen=seen))
    assert "out of date" in stale and f"Sister shop loses {account.domain}" in stale
    asked = Command.of(account)("accounts", "close", account.id, exits=2).stderr
    assert f"Sister shop ({sharer.id}) will no longer be able to send from {account.domain}" in asked
    ok(account.api.get("/jobs"))
