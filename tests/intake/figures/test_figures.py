"""Figures, low credits and the automatic pause, as accounts and the operator meet them."""

import csv
import io
import json
import uuid

import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.command import Command
from tests.support.provider import Step
from tests.support.topic_reader import account_events
from tests.support.waiting import eventually

OUTCOMES = ("delivered", "bounce", "soft-bounce", "complaint", "reject")
EXPECTED = {"accepted": 4, "failed": 1, "delivered": 1, "soft_bounced": 1, "bounced": 1, "complained": 1}
FORMULA = '=HYPERLINK("a", "Café, Inc.")'


@pytest.fixture(scope="module")
def sender(stack):
    """An account with one job of each outcome."""
    account = stack.new_account()
    account.update(name=FORMULA)
    for _ in range(2):
        account.send(key="repeated", to=[f"{outcome}@simulator.test" for outcome in OUTCOMES])
    account.wait_for_credits(96)
    return account


def totals(rows, names=EXPECTED):
    """Summed, since midnight may fall in a test."""
    return {name: sum(int(row[name]) for row in rows) for name in names}


def credit_events(account, last_reference):
    """A grant marks the end, since billing publishes an account's events in order."""
    ok(account.stack.admin.post(f"/accounts/{account.id}/credits", json={"amount": 1, "reference": last_reference}))

    def so_far():
        events = [event for event in account_events(account.stack, account.id) if event.type.startswith("credits.")]
        return events and events[-1].reference == last_reference and events[:-1]

    return eventually(so_far, every=0.5)


def test_an_account_sees_its_own_figures_and_the_operator_every_accounts(stack, sender, account):
    rows = ok(sender.api.get("/stats"))["data"]
    assert totals(rows) == EXPECTED
    assert rows[0].keys() == {"date", "stream", "unsubscribed", "opened", "clicked", "refused", *EXPECTED}
    assert rows[0]["stream"] == "default"
    assert rows[0]["date"] == max(job["ended_at"] for job in sender.jobs())[:10]
    assert ok(account.api.get("/stats")) == {"data": [], "next_cursor": ""}
    assert ok(sender.api.get("/stats", params={"end": "2020-01-01"}))["data"] == []

    theirs = ok(stack.admin.get("/stats", params={"account_id": sender.id}))["data"]
    assert theirs == [row | {"account_id": sender.id} for row in rows]


def test_finance_gets_usage_by_team_without_any_teams_key(stack, sender, account):
    account.send_job(to="delivered@simulator.test")
    account.wait_for_credits(99)

    newest, cursor = [], ""
    while not {sender.id, account.id} <= {row["account_id"] for row in newest}:
        page = ok(stack.admin.get("/usage", params={"limit": 2, "cursor": cursor}))
        assert page["data"] and not any(row in newest for row in page["data"])
        newest, cursor = newest + page["data"], page["next_cursor"]
    [row] = ok(stack.admin.get("/usage", params={"account_id": account.id}))["data"]
    assert row == ok(account.api.get("/usage"))["data"][0] | {"account_id": account.id} and row in newest


def test_the_commands_write_csv_in_which_a_name_stays_text(sender):
    def table(command, *arguments):
        rows = csv.DictReader(io.StringIO(command(*arguments, "--csv").stdout))
        return [row for row in rows if row.get("account_id", sender.id) == sender.id]

    own = Command.of(sender)
    operator = own.changed(SENDY_API_KEY=None)
    assert totals(table(own, "stats")) == totals(table(operator, "stats", "--account", sender.id)) == EXPECTED
    usage = table(operator, "usage", "--all-accounts")
    assert totals(usage, ["accepted"]) == totals(table(own, "usage"), ["accepted"]) == {"accepted": 4}
    assert usage[0]["account_name"] == f"'{FORMULA}"
    assert own("usage", "--csv", "--end=2020-01-01").stdout.split() == ["date,accepted"]
    assert "Soft bounced" in own("stats").stdout


def test_erasure_changes_no_figure(stack, account):
    address = f"bounce+{uuid.uuid4().hex}@simulator.test"
    job_id = account.send_job(to=address)
    account.wait_for_credits(99)

    def figures():
        return [ok(stack.admin.get(path, params={"account_id": account.id}))["data"] for path in ("/stats", "/usage")]

    before = figures()
    ok(stack.admin.post("/erasures", json={"address": address, "account_id": account.id}))
    assert account.job(job_id)["recipient"] == ""
    assert figures() == before and before[0][0]["bounced"] == 1


@pytest.mark.parametrize("path", ["/stats", "/usage"])
def test_a_bad_filter_is_named(stack, path):
    for name, value in ("start", "May"), ("end", "2026-02-30"), ("cursor", "_\0_"), ("limit", 1001), ("account_id", 1):
        assert f"`{name}`" in refused(stack.admin.get(path, params={name: value}), 400, "invalid_request")
    backwards = {"start": "2026-02-02", "end": "2026-02-01"}
    assert "Swap" in refused(stack.admin.get(path, params=backwards), 400, "invalid_request")


def test_credits_low_comes_once_for_each_fall_under_the_level(stack):
    account = stack.new_account(10)
    assert Command.of(account).json("credits", "--low-at=8") == {"available": 10, "reserved": 0, "low_at": 8}
    assert Command.of(account)("credits").stdout.split()[-1] == "8"
    for key, jobs in ("to the level", 2), ("under it", 2), ("under it", 2), ("further", 1):
        account.send(key=key, to=[f"delivered+{n}@simulator.test" for n in range(jobs)])
    top_up = {"amount": 5, "reference": "top-up"}
    replayed = [ok(stack.admin.post(f"/accounts/{account.id}/credits", json=top_up))["replayed"] for _ in range(2)]
    account.grant(-3)

    assert replayed == [False, True]
    assert [(e.type, e.actor, e.amount, e.available, e.low_at) for e in credit_events(account, "end")] == [
        ("credits.granted", "operator", 10, 10, 0),
        ("credits.low", "system", 0, 6, 8),
        ("credits.granted", "operator", 5, 10, 0),
        ("credits.granted", "operator", -3, 7, 0),
        ("credits.low", "operator", 0, 7, 8),
    ]
    lines = Command.of(account)("events", "--from-start", "--account", account.id, "--type=credits.low", "--count=1")
    assert lines.stdout.split()[1:] == ["credits.low", account.id, "actor=system", "available=6", "low_at=8"]


def test_the_level_is_checked_and_can_be_turned_off(stack, account):
    for body in {}, {"low_at": -1}, {"low_at": 2**31}, {"lowat": 5}:
        assert "low_at" in refused(account.api.patch("/credits", json=body), 400, "invalid_request")
    assert ok(stack.admin.patch(f"/accounts/{account.id}/credits", json={"low_at": 100}))["low_at"] == 100
    assert account.credits()["low_at"] == ok(stack.admin.get(f"/accounts/{account.id}/credits"))["low_at"] == 100

    assert ok(account.api.patch("/credits", json={"low_at": 0})) == {"available": 100, "reserved": 0}
    account.send_job()
    assert [event.type for event in credit_events(account, "end")] == ["credits.granted"]


@pytest.mark.slow
def test_a_rotten_list_pauses_its_account_until_the_operator_resumes_it(stack, provider):
    rotten, healthy = stack.new_account(1000), stack.new_account()
    addresses = [unique_address() for _ in range(500)]
    for address in addresses[::4]:
        provider.script(address, Step(rcpt="550 5.1.1 No such user"))
    batch = [rotten.email(to=addresses[start : start + 100]) for start in range(0, 500, 100)]
    ok(rotten.post(batch, path="/emails/batch"), 202)

    reason = eventually(lambda: ok(stack.admin.get(f"/accounts/{rotten.id}")).get("pause_reason"), 90, every=0.2)
    assert reason == "Paused automatically: its bounce rate passed 20%, with 125 of 500 recent jobs."
    refused(rotten.post(rotten.email()), 403, "account_paused")
    healthy.wait(healthy.send_job())
    [worst] = ok(stack.admin.get("/bounce-rates", params={"min_jobs": 500, "limit": 1}))["data"]
    assert (worst["account_id"], worst["paused"], worst["bounce_rate"]) == (rotten.id, True, 0.25)
    arguments = "--from-start", "--topic=accounts", "--account", rotten.id, "--type=account.paused", "--count=1"
    event = json.loads(Command.of(rotten)("events", *arguments, "--json").stdout)
    assert (event["actor"], event["reason"]) == ("system", reason)

    assert not rotten.update(paused=False).get("pause_reason")
    rotten.wait(rotten.send_job())

    def recent_jobs():
        rates = ok(stack.admin.get("/bounce-rates", params={"account_id": rotten.id}))["data"]
        return [(rate["jobs"], rate["paused"]) for rate in rates]

    assert eventually(recent_jobs, every=0.2) == [(1, False)]


def test_the_audit_finds_a_figure_that_is_wrong(stack, sender):
    change = "UPDATE daily_figures SET bounced = bounced + $2 WHERE account_id = $1 RETURNING day"
    [(day,), *_] = eventually(lambda: stack.sql("intake", change, sender.id, 2))
    try:
        findings = Command.of(sender).json("audit", "--patience=0", exits=1)
    finally:
        stack.sql("intake", change, sender.id, -2)

    expected = f"The figure `bounced` of account {sender.id}, stream default, on {day} is 2 over the count of its jobs."
    assert expected in findings["differences"]
