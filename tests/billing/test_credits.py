"""Credits: reserved together, charged once, never below zero."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.holds import hold_without_a_job
from tests.support.topic import made_up_event, publish


def test_events_from_kafka_alone_charge_or_release_a_hold_once(stack, account):
    with hold_without_a_job(account) as accepted, hold_without_a_job(account) as failed:
        assert account.credits() == {"available": 98, "reserved": 2}
        ends = [("job.accepted", accepted), ("job.accepted", accepted), ("job.failed", failed)]
        publish(stack, [made_up_event(kind, job_id=job, account_id=account.id) for kind, job in ends], key="in order")
        account.wait_for_credits(99)
        assert account.used() == 1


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
