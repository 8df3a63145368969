"""A request that Sendy cannot carry out as it was written is refused, with the field at fault."""

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from sendy.intake.v1.emails_pb2 import SendBatchRequest
from sendy.intake.v1.emails_pb2_grpc import EmailServiceStub
from tests.support.account import ok, refused, tomorrow
from tests.support.rpc import bearer, channel

BATCH = "/emails/batch"


def bad_emails(response, status=400):
    return [(each["index"], each["field"]) for each in ok(response, status)["errors"]]


@pytest.mark.parametrize(
    ("member", "meant"),
    [("schedule_at", "scheduled_at"), ("steam", "stream"), ("bbc", "bcc"), ("Reply-To", "reply_to")],
)
def test_a_send_with_a_misspelt_member_makes_no_job(account, member, meant):
    response = account.post(account.email(**{member: "news"}))
    assert refused(response, 400, "invalid_request") == f"`{member}` is not a field. Did you mean `{meant}`?"
    assert response.json()["field"] == member
    assert account.jobs() == []


def test_a_key_whose_request_had_a_member_that_was_ignored_still_replays(account):
    """An earlier release stored the same as it would have without the member."""
    body = account.email()
    first, batch = ok(account.post(body, "one"), 202), ok(account.post([body], "many", BATCH), 202)

    assert ok(account.post(body | {"topic_id": "a"}, "one"), 202)["id"] == first["id"]
    assert ok(account.post([body | {"bbc": "a"}], "many", BATCH), 202)["data"][0]["id"] == batch["data"][0]["id"]
    refused(account.post([body | {"cc": 7}], "many", BATCH), 400, "invalid_request")


@pytest.mark.parametrize("narrower", [{"tag": "t:bad"}, {"stream": "news"}, {"dry_run": True}])
def test_a_purge_that_was_meant_to_be_narrower_cancels_nothing(stack, account, narrower):
    job_id = account.send_job(scheduled_at=tomorrow())
    assert ok(stack.admin.post(f"/accounts/{account.id}/purge", json=narrower), 400)["field"] in narrower
    assert account.job(job_id)["status"] == "queued"


@pytest.mark.parametrize("limit", [{"valid_until": "2099-01-01T00:00:00Z"}, {"ttl": 60}])
def test_a_key_is_not_made_without_a_limit_that_has_another_name(account, limit):
    response = account.api.post("/api-keys", json={"scope": "send"} | limit)
    assert "`expires_at`" in refused(response, 400, "invalid_request")
    assert len(ok(account.api.get("/api-keys"))["data"]) == 1


def test_a_route_that_takes_no_body_refuses_one(account):
    path = f"/api-keys/{account.with_new_key().key_id}"
    refused(account.api.request("DELETE", path, json={"leaked": True}), 400, "invalid_request")
    refused(account.api.request("GET", "/jobs", json={"status": "failed"}), 400, "invalid_request")
    ok(account.api.request("DELETE", path, json={}))


def test_an_erasure_with_an_unknown_member_erases_nothing(stack, account):
    job = account.wait(account.send_job())
    for extra in ({"acount_id": account.id}, {"ticket": "T-1", "account_id": account.id}):
        refused(stack.admin.post("/erasures", json={"address": job["recipient"], **extra}), 400, "invalid_request")
    assert account.job(job["id"])["recipient"] == job["recipient"]


@pytest.mark.parametrize("twice", ['"cc": "a@example.org", "cc"', '"reply_to": "a@example.org", "replyTo"'])
def test_a_member_that_is_given_twice_is_refused(account, twice):
    body = f'{{"from": "{account.sender}", "to": "b@example.org", "text": "Hi", {twice}: "c@example.org"}}'
    response = account.api.post("/emails", content=body, headers={"Idempotency-Key": "k"})
    assert "is given twice" in refused(response, 400, "invalid_request")


def test_a_refused_batch_lists_every_bad_email(account):
    faults = [
        {},
        {"to": "nobody"},
        {"text": 7},
        {},
        {"steam": "a"},
        {"expires_at": "2001-01-01T00:00:00Z"},
        {"cc": "@"},
    ]
    response = account.post([account.email(**fault) for fault in faults], path=BATCH)

    assert bad_emails(response) == [(1, "to"), (2, "text"), (4, "steam"), (5, "expires_at"), (6, "cc")]
    assert all(f"emails[{index}]" in response.json()["message"] for index in (1, 2, 4, 5, 6))
    assert account.jobs() == []


def test_a_batch_lists_every_sender_and_stream_that_is_not_the_accounts(account):
    emails = [account.email(**fault) for fault in ({"from": "a@other.example"}, {}, {"stream": "news"})]
    assert bad_emails(account.post(emails, path=BATCH), 403) == [(0, "from"), (2, "stream")]


@pytest.mark.parametrize("address", ["nobody", "😀" * 200])
def test_a_hundred_bad_emails_are_all_listed_by_http_and_by_grpc(stack, account, address):
    emails = [account.email(to=[address])] * 100
    assert bad_emails(account.post(emails, path=BATCH)) == [(index, "to") for index in range(100)]

    with channel(stack.port("api")) as connection, pytest.raises(grpc.RpcError) as refusal:
        metadata = [*bearer(account.key), ("idempotency-key", "k")]
        EmailServiceStub(connection).SendBatch(SendBatchRequest(emails=emails), metadata=metadata)
    status = status_pb2.Status.FromString(dict(refusal.value.trailing_metadata())["grpc-status-details-bin"])
    info, listed = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    assert status.details[0].Unpack(info) and status.details[1].Unpack(listed)
    assert (info.reason, info.metadata["field"]) == ("invalid_request", "to")
    assert [each.field for each in listed.field_violations] == [f"emails[{index}].to" for index in range(100)]


@pytest.mark.parametrize("change", [lambda emails: emails[1:], lambda emails: emails[::-1]])
def test_a_changed_rerun_of_a_batch_is_told_that_the_first_was_queued(account, change):
    emails = [account.email() for _ in range(3)]
    ok(account.post(emails, "k", BATCH), 202)

    message = refused(account.post(change(emails), "k", BATCH), 409, "idempotency_conflict")
    assert "was queued, as 3 jobs" in message and "Use a new key" not in message
