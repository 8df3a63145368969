"""Credits: reserved together, charged once, never below zero."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from sendy.intake.v1.internal_credits_pb2 import AppliedGrant
from sendy.intake.v1.internal_credits_pb2_grpc import BalanceServiceStub
from sendy_billing import charging
from sendy_common.db.database import Database
from sendy_common.fields import new_id
from tests.support.account import job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.charges import job_unknown_to_intake
from tests.support.rpc import bearer, channel
from tests.support.topic import made_up_event, publish
from tests.support.waiting import eventually


def test_events_from_kafka_alone_charge_a_job_once(stack, account):
    with job_unknown_to_intake(account) as accepted, job_unknown_to_intake(account) as last:
        ends = [
            ("job.accepted", accepted),
            ("job.accepted", accepted),
            ("job.failed", new_id()),
            ("job.accepted", last),
        ]
        publish(stack, [made_up_event(kind, job_id=job, account_id=account.id) for kind, job in ends], key="in order")
        eventually(lambda: ok(stack.admin.get(f"/holds/{last}"))["state"] == "charged")
        assert account.used() == 2


def test_a_hold_follows_its_job_and_a_failure_frees_its_credit_at_once(stack, account):
    waiting, canceled = (account.send(scheduled_at=tomorrow()) for _ in range(2))
    ok(account.api.post(f"/emails/{canceled['id']}/cancel"))
    assert account.credits() == {"available": 99, "reserved": 1}
    sent = account.send_job()
    account.wait_for_credits(98, reserved=1)

    holds = [each for each in ok(stack.admin.get("/holds"))["data"] if each["account_id"] == account.id]
    expected = [(sent, "charged"), (canceled["jobs"][0]["id"], "released"), (waiting["jobs"][0]["id"], "held")]
    assert [(each["job_id"], each["state"]) for each in holds] == expected
    assert ok(stack.admin.get("/holds", params={"limit": 1, "cursor": sent}))["data"] == holds[1:2]
    [ledger] = (each for each in ok(stack.admin.get("/ledgers"))["data"] if each["account_id"] == account.id)
    sums = {"granted": 100, "available": 98, "reserved": 1, "held_holds": 1, "used": 1, "charged_holds": 1, "usage": 1}
    assert ledger == {"account_id": account.id, **sums}


@pytest.mark.parametrize("refusal", [402, 403, 400])
def test_a_refusal_spends_none_of_the_rate(stack, refusal):
    account = stack.new_account(credits=50 if refusal == 402 else 100)
    account.update(rate_limit=1)
    email = account.email(to=[unique_address() for _ in range(100)], scheduled_at=tomorrow())
    fault = {402: {}, 403: {"from": "hi@unowned.example"}, 400: {"stream": "missing"}}[refusal]
    assert account.post(email | fault, "k").status_code == refusal

    account.grant(50)
    ok(account.post(email, "k"), 202)


def test_jobs_sent_after_a_failover_that_lost_their_cancellation_are_charged_once(stack, account):
    email = account.send(to=[unique_address() for _ in range(10)], scheduled_at=tomorrow())
    ok(account.api.post(f"/emails/{email['id']}/cancel"))
    stack.kafka_events(email["jobs"][-1]["id"], 2)
    stack.sql(
        "intake",
        """
        WITH unheard AS (DELETE FROM job_events USING jobs j WHERE job_id = j.id AND account_id = $1),
            unreturned AS (UPDATE balances SET taken = 10 WHERE account_id = $1)
        UPDATE jobs SET status = 'queued', sequence = 1, error_code = '', ended_at = NULL, next_attempt_at = now()
        WHERE account_id = $1
        """,
        account.id,
    )
    account.wait_for_credits(90)
    assert account.used() == 10


@pytest.mark.parametrize("reached_intake", [False, True])
@pytest.mark.parametrize(("amount", "left"), [(5, 105), (-5, 95), (-500, 100)])
def test_a_grant_that_was_cut_short_is_finished_once(stack, account, reached_intake, amount, left):
    grant_id, path = new_id(), f"/accounts/{account.id}/credits"
    if reached_intake:
        with channel(stack.port("intake")) as intake:
            request = AppliedGrant(id=grant_id, account_id=account.id, amount=amount, reference="cut")
            BalanceServiceStub(intake).ApplyGrant(request, metadata=bearer(stack.recall("service_token")))
    row = "INSERT INTO grants VALUES ($1, $2, $3, 'cut', now() - interval '1 minute', true)"
    stack.sql("billing", row, grant_id, account.id, amount)

    eventually(lambda: not stack.sql("billing", "SELECT FROM grants WHERE id = $1 AND pending", grant_id))
    assert account.credits()["available"] == sum(each["amount"] for each in ok(stack.admin.get(path))["data"]) == left


def test_a_take_back_that_was_refused_cannot_succeed_later_under_its_id(stack, account):
    request = AppliedGrant(id=new_id(), account_id=account.id, amount=-150, reference="late")
    with channel(stack.port("intake")) as intake:
        for _ in range(2):
            answer = BalanceServiceStub(intake).ApplyGrant(request, metadata=bearer(stack.recall("service_token")))
            assert not answer.HasField("grant")
            account.grant(100)
    ok(stack.admin.post(f"/accounts/{account.id}/credits", json={"amount": -150, "reference": "late"}))
    assert account.credits()["available"] == 150


def test_a_job_whose_event_is_lost_is_charged_even_if_the_clock_went_back(stack, account):
    job_id = account.send_job(scheduled_at=tomorrow())
    ended = "status = 'accepted', next_attempt_at = NULL, ended_at = now() - interval '1 hour'"
    stack.sql("intake", f"UPDATE jobs SET {ended} WHERE id = $1", job_id)
    account.wait_for_credits(99)


def test_forty_different_sends_on_seven_credits_make_exactly_seven_jobs(stack):
    account = stack.new_account(credits=7)

    with ThreadPoolExecutor(40) as pool:
        statuses = [response.status_code for response in pool.map(account.post, [account.email() for _ in range(40)])]
    assert sorted(statuses) == [202] * 7 + [402] * 33
    assert len(account.jobs()) == 7
    account.wait_for_credits(0)
    assert account.used() == 7


def test_an_smtp_submission_short_of_credit_makes_no_job_and_keeps_its_key(stack):
    account = stack.new_account(credits=2)
    recipients = [unique_address() for _ in range(3)]

    code, text = account.submit(account.message(key="k"), recipients)
    assert (code, text[:5]) == (451, "4.7.1")
    assert (account.jobs(), account.credits()) == ([], {"available": 2, "reserved": 0})
    account.grant(1)
    assert len(job_ids_in(account.submit(account.message(key="k"), recipients))) == 3


def test_a_reference_counts_once_and_with_another_amount_is_a_conflict(stack, account):
    path = f"/accounts/{account.id}/credits"
    grant = ok(stack.admin.post(path, json={"amount": 5, "reference": "invoice 1"}))

    assert ok(stack.admin.post(path, json={"amount": 5, "reference": "invoice 1"})) == grant | {"replayed": True}
    refused(stack.admin.post(path, json={"amount": 6, "reference": "invoice 1"}), 409, "idempotency_conflict")
    assert ok(stack.admin.get(f"{path}/{grant['id']}")) == grant
    assert ok(stack.admin.get(path))["data"][0] == grant
    assert account.credits() == {"available": 105, "reserved": 0}


def test_taking_back_cannot_push_a_balance_below_zero(stack, account):
    response = stack.admin.post(f"/accounts/{account.id}/credits", json={"amount": -101, "reference": "r"})

    refused(response, 402, "insufficient_credits")
    account.grant(-100)
    assert account.credits() == {"available": 0, "reserved": 0}


def test_usage_is_bounded_by_start_and_end(account):
    today = account.wait(account.send_job())["ended_at"][:10]
    account.wait_for_credits(99)

    assert ok(account.api.get("/usage", params={"start": today, "end": today}))["data"][0]["accepted"] == 1
    assert ok(account.api.get("/usage", params={"end": "2020-01-01"})) == {"data": []}
    assert "`start`" in refused(account.api.get("/usage", params={"start": "soon"}), 400, "invalid_request")


def test_a_submission_over_the_rate_limit_passes_and_leaves_a_debt(account):
    account.update(rate_limit=1)
    account.send(to=[unique_address() for _ in range(30)])

    response = account.post(account.email(), "k")
    refused(response, 429, "rate_limited")
    assert 10 < int(response.headers["Retry-After"]) <= 30
    code, text = account.submit(account.message(), ["a@example.org"])
    assert (code, text[:5]) == (451, "4.7.0")
    account.update(rate_limit=0)
    account.send(key="k")
    account.wait_for_credits(69)


@pytest.mark.anyio
async def test_charges_of_days_ago_that_are_lost_while_billing_runs_come_back(stack, account, monkeypatch):
    job_id = account.send_job(scheduled_at=tomorrow())
    ended = "status = 'accepted', next_attempt_at = NULL, ended_at = now() - interval '3 days'"
    token = bearer(stack.recall("service_token"))
    with channel(stack.port("intake")) as connection:
        stub = BalanceServiceStub(connection)
        intake = SimpleNamespace(
            **{name: partial(asyncio.to_thread, call, metadata=token) for name, call in vars(stub).items()}
        )
        async with Database(SecretStr(stack.database_url("billing"))) as db:
            catch_up = charging.CatchUp(db, intake)
            await catch_up.run_once()
            stack.sql("intake", f"UPDATE jobs SET {ended} WHERE id = $1", job_id)
            monkeypatch.setattr(charging, "CHECK_ALL_DAYS_EVERY", timedelta(0))
            await catch_up.run_once()
    assert stack.sql("billing", "SELECT FROM charges WHERE job_id = $1", job_id)
