"""Listing, showing and rescheduling emails."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.account import job_ids_in, ok, refused, unique_address
from tests.support.waiting import eventually


def ahead(**span):
    return (datetime.now(UTC) + timedelta(**span)).strftime("%Y-%m-%dT%H:%M:%SZ")


def move(account, email, at):
    return account.api.patch(f"/emails/{email['id']}", json={"scheduled_at": at})


@pytest.mark.parametrize("parameter", ["cursor", "after"])
def test_emails_are_listed_newest_first_by_either_way_of_paging(stack, account, parameter):
    stack.new_account().send()
    ids = [account.send(cc=unique_address())["id"] for _ in range(3)][::-1]

    first = ok(account.api.get("/emails", params={"limit": 2}))
    second = ok(account.api.get("/emails", params={"limit": 2, parameter: first["next_cursor"]}))
    assert [(email["id"], len(email["jobs"])) for email in first["data"] + second["data"]] == [
        (each, 2) for each in ids
    ]
    assert (first["has_more"], first["next_cursor"]) == (True, ids[1])
    assert (second["has_more"], second["next_cursor"]) == (False, "")


def test_to_shows_neither_cc_nor_bcc(account):
    one, two = unique_address(), unique_address()
    email = account.send(to=[f"Ada <{one}>", two, one.upper()], cc=[two, unique_address()], bcc=unique_address())
    assert email["to"] == ok(account.api.get(f"/emails/{email['id']}"))["to"] == [one, two]
    assert account.send(to=[], bcc=one)["to"] == []

    [job_id] = job_ids_in(account.submit(account.message(), [one]))
    assert ok(account.api.get(f"/emails/{account.job(job_id)['email_id']}"))["to"] == [one]


def test_last_event_tells_what_became_of_the_email(account):
    blocked = unique_address()
    ok(account.api.post("/suppressions", json={"address": blocked}))
    simulated = {"delivered": "delivered", "bounce": "bounced", "complaint": "complained", "reject": "failed"}
    events = {f"{name}@simulator.test": event for name, event in simulated.items()}
    events |= {unique_address(): "sent", blocked: "suppressed"}
    expected = {account.send(to=to)["id"]: event for to, event in events.items()}
    assert account.send()["last_event"] == "queued"
    later = account.send(scheduled_at=ahead(hours=1))
    assert later["last_event"] == "scheduled"
    assert ok(account.api.post(f"/emails/{later['id']}/cancel"))["last_event"] == "canceled"

    def all_arrived():
        assert {each: ok(account.api.get(f"/emails/{each}"))["last_event"] for each in expected} == expected
        return True

    eventually(all_arrived)


def test_a_rescheduled_email_goes_at_its_new_time_and_its_first_request_still_replays(account, provider):
    body = account.email(scheduled_at=ahead(days=1))
    email, later = ok(account.post(body, "k"), 202), ahead(days=2)
    for _ in range(2):
        moved = ok(move(account, email, later))
        assert (moved["scheduled_at"], moved["jobs"][0]["next_attempt_at"], moved["warnings"]) == (later, later, [])
    assert ok(account.post(body, "k"), 202)["scheduled_at"] == later

    ok(move(account, email, ahead(seconds=0)))
    account.wait(email["jobs"][0]["id"])
    assert abs(provider.wait_for(body["to"]).message["Date"].datetime - datetime.now(UTC)) < timedelta(minutes=5)
    unmoved = ok(move(account, email, later))
    assert unmoved["status"] == "accepted" and "No job was moved" in unmoved["warnings"][0]
    account.wait_for_credits(99)


def test_a_reschedule_that_cannot_be_is_refused(stack, account):
    email = account.send(scheduled_at=ahead(days=1), expires_at=ahead(days=2))
    for at, cause in [
        (None, "required"),
        ("soon", "such as"),
        (ahead(days=3), "expires_at"),
        (ahead(days=31), "30 days"),
    ]:
        assert cause in refused(move(account, email, at), 400, "invalid_request")
    refused(move(stack.new_account(), email, ahead(hours=1)), 404, "not_found")
    assert ok(account.api.get(f"/emails/{email['id']}"))["scheduled_at"] == email["scheduled_at"]


@pytest.mark.slow
def test_a_batch_whose_jobs_would_repeat_too_much_is_answered_and_so_is_its_replay(stack):
    account = stack.new_account(credits=10_000)
    tags = [{"name": f"tag{n}", "value": "v" * 250} for n in range(25)]
    to = [f"r{n}@simulator.test" for n in range(100)]
    batch = [account.email(to=to, subject="s" * 4000, tags=tags, scheduled_at=ahead(days=20))] * 100

    for replayed in (False, True):
        response = account.post(batch, "k", "/emails/batch")
        emails = ok(response, 202)["data"]
        assert len(response.content) < 10_000_000
        assert [(each["replayed"], each["tags"], len(each["jobs"])) for each in emails] == [(replayed, tags, 100)] * 100
        assert "do not repeat" in emails[0]["warnings"][0]
    assert ok(account.api.get(f"/emails/{emails[0]['id']}"))["jobs"][0]["tags"] == tags
    assert ok(account.api.get("/emails", params={"limit": 1000}))["has_more"]
