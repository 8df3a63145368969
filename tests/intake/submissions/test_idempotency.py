"""The same key never makes a second set of jobs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.account import job_ids_in, ok, refused, unique_address


def ids(email):
    return [job["id"] for job in email["jobs"]]


def test_a_replay_returns_the_original_jobs_with_their_current_status(account, provider):
    body = account.email()
    first = ok(account.post(body, "k"), 202)
    account.wait(ids(first)[0])

    replay = ok(account.post(body, "k"), 202)
    assert (replay["id"], ids(replay), replay["replayed"], replay["status"]) == (
        first["id"],
        ids(first),
        True,
        "accepted",
    )
    account.wait_for_credits(99)
    assert len(provider.stored[body["to"]]) == 1


def test_replaying_a_failed_job_queues_nothing(account):
    body = account.email(to="reject@simulator.test")
    [job_id] = ids(ok(account.post(body, "k"), 202))
    failed = account.wait(job_id, "failed")
    account.wait_for_credits(100)

    assert ok(account.post(body, "k"), 202)["jobs"] == [failed]
    assert account.jobs() == [failed]
    assert account.credits() == {"available": 100, "reserved": 0}


def test_a_replay_gets_through_whatever_policy_now_says(stack):
    account = stack.new_account(credits=2)
    account.update(rate_limit=1)
    body, message = account.email(), account.message(key="k")
    smtp_ids = job_ids_in(account.submit(message, ["a@example.org"]))
    account.update(rate_limit=0)
    email = ok(account.post(body, "k"), 202)
    [domain] = ok(account.api.get("/domains"))["data"]
    ok(account.api.delete(f"/domains/{domain['id']}"))
    account.update(paused=True, rate_limit=1)

    for _ in range(3):
        assert ids(ok(account.post(body, "k"), 202)) == ids(email)
        assert job_ids_in(account.submit(message, ["a@example.org"])) == smtp_ids


def test_forty_simultaneous_duplicates_on_one_credit_all_get_the_same_job(stack):
    account = stack.new_account(credits=1)
    body = account.email()

    with ThreadPoolExecutor(40) as pool:
        emails = [ok(response, 202) for response in pool.map(lambda _: account.post(body, "k"), range(40))]
    assert {tuple(ids(email)) for email in emails} == {(account.jobs()[0]["id"],)}
    assert sum(not email["replayed"] for email in emails) == 1
    account.wait_for_credits(0)


def test_messages_are_compared_as_parsed(account):
    body = account.email(to="Ada@Example.org", headers={"X-A": "1", "X-B": "2"})
    first = ok(account.post(body, "k"), 202)

    same = dict(reversed(body.items())) | {"to": ["ada@example.org"], "cc": None, "headers": {"X-B": "2", "X-A": "1"}}
    response = account.api.post("/emails", content=json.dumps(same, indent=4), headers={"Idempotency-Key": '"k"'})
    assert ok(response, 202)["id"] == first["id"]


@pytest.mark.parametrize(
    ("change", "named"),
    [({"text": "Other"}, "content"), ({"tags": [{"name": "a"}]}, "content"), ({"bcc": "b@example.org"}, "recipients")],
)
def test_the_same_key_with_another_message_is_a_conflict(account, change, named):
    body = account.email()
    ok(account.post(body, "k"), 202)

    assert named in refused(account.post(body | change, "k"), 409, "idempotency_conflict")
    assert len(account.jobs()) == 1


def test_a_key_is_exact_and_belongs_to_the_account_whichever_api_key_is_used(stack, account):
    body = account.email()
    first = ok(account.post(body, "k"), 202)
    second_key = ok(account.api.post("/api-keys", json={"name": "Other", "scope": "send"}))["secret"]

    response = stack.client(second_key).post("/emails", json=body, headers={"Idempotency-Key": "k"})
    assert ok(response, 202)["id"] == first["id"]
    assert not ok(account.post(body, "K"), 202)["replayed"]
    assert not stack.new_account().send(key="k")["replayed"]


def test_a_refused_submission_keeps_its_key(stack):
    account = stack.new_account(credits=0)
    refused(account.post(account.email(), "k"), 402, "insufficient_credits")
    refused(account.post(account.email(**{"from": "a@other.example"}), "k"), 403, "sender_identity_unavailable")

    account.grant(1)
    assert not account.send(key="k")["replayed"]


def test_a_batch_is_all_or_nothing_under_one_key(stack):
    account = stack.new_account(credits=3)
    batch = [account.email(), account.email(to=[unique_address(), unique_address()])]

    refused(account.post([*batch, account.email()], "k", "/emails/batch"), 402, "insufficient_credits")
    assert "emails[1]" in refused(account.post([batch[0], {}], "k", "/emails/batch"), 400, "invalid_request")
    assert account.jobs() == []
    first = ok(account.post(batch, "k", "/emails/batch"), 202)["data"]
    replay = ok(account.post(batch, "k", "/emails/batch"), 202)["data"]
    assert [ids(email) for email in replay] == [ids(email) for email in first]
    assert [len(email["jobs"]) for email in first] == [1, 2]
    account.wait_for_credits(0)


def test_smtp_without_a_key_makes_new_jobs_each_time(account):
    first, second = (job_ids_in(account.submit(account.message(), ["a@example.org"])) for _ in range(2))
    assert first != second


def test_an_smtp_replay_lists_the_jobs_in_their_original_order(account):
    recipients = [unique_address() for _ in range(3)]
    first = job_ids_in(account.submit(account.message("Date: Mon, 1 Jan 2024 00:00:00 +0000", key="k"), recipients))

    rebuilt = account.message("Message-ID: <new@client.test>", "sendy-IDEMPOTENCY-key:\r\n k", "X-Mailer: 2")
    assert job_ids_in(account.submit(rebuilt.replace(b"\r\n", b"\n"), recipients[::-1])) == first
    assert [account.job(job_id)["recipient"] for job_id in first] == recipients


def test_an_smtp_conflict_says_whether_recipients_or_content_differed(account):
    job_ids_in(account.submit(account.message(key="k"), ["a@example.org"]))

    for message, recipient, sender, named in (
        (account.message(key="k"), "b@example.org", None, "recipients"),
        (account.message(key="k", body="Other"), "a@example.org", None, "content"),
        (account.message(key="k"), "a@example.org", f"other@{account.domain}", "content"),
    ):
        code, text = account.submit(message, [recipient], sender)
        assert (code, text[:5]) == (554, "5.5.0") and named in text


def test_smtp_has_its_own_key_space(account):
    account.send(key="k")
    job_ids_in(account.submit(account.message(key="k"), ["a@example.org"]))
    assert len(account.jobs(idempotency_key="k")) == 2
