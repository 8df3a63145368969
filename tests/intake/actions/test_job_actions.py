"""Finding jobs, resending them, acting on many, and pausing a stream."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.account import job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.command import Command
from tests.support.provider import Step
from tests.support.waiting import eventually

NO_ROOM = Step(data="554 5.3.4 Message too big for system")


def act(client, action, dry_run=False, **filters):
    """Follows the cursor to its end. Returns the count, and the skipped jobs by reason."""
    count, skipped, cursor = 0, {}, ""
    while True:
        step = ok(client.post(f"/job-actions/{action}", json={"filter": filters, "dry_run": dry_run, "cursor": cursor}))
        assert step["skipped"] == sum(step["skipped_for"].values())
        count += step["count"]
        skipped |= {reason: skipped.get(reason, 0) + jobs for reason, jobs in step["skipped_for"].items()}
        if not (cursor := step["next_cursor"]):
            return count, skipped


def canceled_jobs(account, count=1, **fields):
    email = account.send(to=[unique_address() for _ in range(count)], scheduled_at=tomorrow(), **fields)
    return ok(account.api.post(f"/emails/{email['id']}/cancel", json={}))["jobs"]


def resend(account, job_id, key=None):
    return account.post({}, key, f"/jobs/{job_id}/resend")


def test_support_finds_a_job_by_whatever_it_was_told(account):
    ok(account.api.post("/templates", json={"name": "Receipt", "subject": "Reçu {{ n }}: 100%", "text": "Paid"}))
    body = {"from": f"Shop <Till@{account.domain}>", "to": "ada@bücher.example"}
    body["template"] = {"id": "Receipt", "variables": {"n": 1042}}
    response = account.post(body)
    [wanted] = ok(response, 202)["jobs"]
    [other] = canceled_jobs(account, subject="Reçu 1043")
    account.wait(wanted["id"])
    [provider] = {event["provider"] for event in account.timeline(wanted["id"])} - {""}

    def found(**filters):
        return [job["id"] for job in account.jobs(**filters)]

    for filters in (
        {"subject": "REÇU 1042"},
        {"subject": "%"},
        {"template": "receipt", "template_version": 1},
        {"from": f"till@{account.domain.upper()}"},
        {"recipient_domain": "@Bücher.example"},
        {"request_id": response.headers["x-request-id"]},
        {"provider": provider},
    ):
        assert found(**filters) == [wanted["id"]], filters
    assert found(error_code="canceled") == found(**{"from": account.sender}) == [other["id"]]
    assert found(**{"from": account.domain}) == [other["id"], wanted["id"]]
    assert found(template_version=2) == found(subject="Re_u") == found(**{"from": f"ill@{account.domain}"}) == []
    assert "`recipient_domain`" in refused(account.api.get("/jobs?recipient_domain=a b"), 400, "invalid_request")


def test_a_resend_is_a_new_email_that_is_charged_once_and_replays(account, provider):
    old = account.wait(account.send_job(tags=[{"name": "kind", "value": "receipt"}]))
    email = ok(resend(account, old["id"], "again"), 202)
    [job] = email["jobs"]
    assert (job["resend_of"], job["recipient"], job["tags"]) == (old["id"], old["recipient"], old["tags"])
    provider.wait_for(old["recipient"], copies=2)
    first, second = (each.message for each in provider.stored[old["recipient"]])
    assert second.get_content() == first.get_content()
    assert second.get_all("Message-ID") == [job["message_id"]] != [first["Message-ID"]]
    assert len(second.get_all("Date")) == 1
    assert account.job(old["id"]) == old
    assert [each["id"] for each in account.jobs(resend_of=old["id"])] == [job["id"]]

    account.wait(job["id"])
    account.stack.sql("intake", "DELETE FROM bodies WHERE email_id = $1", old["email_id"])
    replay = ok(resend(account, old["id"], "again"), 202)
    assert (replay["id"], replay["replayed"]) == (email["id"], True)
    assert "no longer kept" in refused(resend(account, old["id"]), 404, "not_found")
    refused(resend(account, job["id"], "again"), 409, "idempotency_conflict")
    refused(account.api.post(f"/jobs/{job['id']}/resend", json={}), 400, "idempotency_key_required")
    account.wait_for_credits(98)


def test_a_resend_is_checked_like_any_other_mail(stack, account):
    refused(resend(account, account.send_job(scheduled_at=tomorrow())), 400, "invalid_request")
    erased, beside = canceled_jobs(account, 2)
    ok(account.api.post("/erasures", json={"address": erased["recipient"]}))
    for job in (erased, beside):
        refused(resend(account, job["id"]), 404, "not_found")
    [job] = canceled_jobs(account)
    ok(account.api.post("/suppressions", json={"address": job["recipient"]}))
    by_operator = stack.admin.post(f"/jobs/{job['id']}/resend", json={}, headers={"Idempotency-Key": "support"})
    account.wait(ok(by_operator, 202)["jobs"][0]["id"], "failed", error="recipient_suppressed")
    account.update(paused=True)
    refused(resend(account, job["id"]), 403, "account_paused")
    ok(stack.admin.delete(f"/accounts/{account.id}"))
    by_operator = stack.admin.post(f"/jobs/{job['id']}/resend", json={}, headers={"Idempotency-Key": "late"})
    assert "closed" in refused(by_operator, 403, "account_paused")


def test_a_key_with_domains_cannot_cancel_another_domains_email(account):
    email = account.send(scheduled_at=tomorrow())
    limited = account.with_new_key(domains=["other.example"])
    refused(limited.api.post(f"/emails/{email['id']}/cancel", json={}), 403, "permission_denied")
    assert account.job(email["jobs"][0]["id"])["status"] == "queued"


def test_the_operators_resend_passes_over_an_account_with_no_credit(stack):
    paying, broke, subject = stack.new_account(), stack.new_account(credits=2), uuid.uuid4().hex
    for account in paying, broke:
        canceled_jobs(account, 2, subject=subject)
    broke.grant(-2)
    assert act(stack.admin, "resend", status="failed", subject=subject) == (2, {"insufficient_credits": 2})


def test_mail_that_a_provider_refused_is_sent_again_once_however_often_that_is_asked(account, provider):
    recipients = [provider.script(unique_address(), NO_ROOM) for _ in range(3)]
    large = "A line of the report.\r\n" * 60_000
    job_ids = job_ids_in(account.submit(account.message("Message-ID: <own@app.example>", body=large), recipients[:1]))
    job_ids += [job["id"] for job in account.send(to=recipients[1:])["jobs"]]
    for job_id in job_ids:
        account.wait(job_id, "failed")
    account.wait(account.send_job())
    [expired] = canceled_jobs(account, expires_at=(datetime.now(UTC) + timedelta(days=2)).isoformat())
    account.stack.sql("intake", "UPDATE jobs SET expires_at = now() WHERE id = $1", expired["id"])

    assert act(account.api, "resend", dry_run=True, subject="Hello") == (3, {"not_failed": 1, "expired": 1})
    with ThreadPoolExecutor() as threads:
        clients = (account.api, account.stack.admin)
        runs = threads.map(lambda client: act(client, "resend", status="failed", account_id=account.id), clients)
        assert sum(count for count, _ in runs) == 3
    assert act(account.api, "resend", status="failed") == (0, {"already_resent": 3, "expired": 1})
    account.wait_for_credits(96)
    assert [len(provider.stored[each]) for each in recipients] == [1, 1, 1]
    again = provider.wait_for(recipients[0])
    assert (again.message["Message-ID"], again.content.endswith(large.encode())) == ("<own@app.example>", True)


def test_a_resend_with_too_little_credit_says_how_far_it_got_and_goes_on_after_a_top_up(stack):
    account = stack.new_account(credits=5)
    for _ in range(2):
        canceled_jobs(account, 4)
    sendy = Command.of(account)
    assert "Jobs to be resent: 8" in sendy("jobs", "resend", "--status=failed", exits=2).stderr
    stopped = sendy("jobs", "resend", "--status=failed", "--yes", exits=7)
    assert "Stopped after 5 of 8" in stopped.stderr
    assert "insufficient_credits" in stopped.stderr
    account.grant(10)
    assert sendy.json("jobs", "resend", "--status=failed", "--yes")["count"] == 3
    account.wait_for_credits(7)


def test_a_paused_stream_takes_mail_and_only_the_wrong_version_is_canceled(stack, account, provider):
    sendy = Command.of(account)
    ok(account.api.post("/templates", json={"name": "offer", "subject": "Offer", "text": "10% off"}))
    assert sendy.json("streams", "pause", "default")["paused"]

    def send(count):
        to = [unique_address() for _ in range(count)]
        return ok(account.post({"from": account.sender, "to": to, "template": {"id": "offer"}}), 202)["jobs"]

    good = send(2)
    ok(account.api.patch("/templates/offer", json={"text": "100% off"}))
    wrong = send(40)
    ok(account.api.post("/streams", json={"name": "resets"}))
    account.wait(account.send_job(stream="resets"))
    assert {(job["status"], job["attempts"]) for job in account.jobs(stream="default")} == {("queued", 0)}
    assert ok(stack.admin.get("/queue", params={"account_id": account.id}))["due"] == 0

    choice = ("--template=offer", "--template-version=2")
    assert sendy.json("jobs", "cancel", *choice, "--dry-run")["count"] == 40
    assert act(stack.new_account().api, "cancel", account_id=account.id) == (0, {})
    limited = account.with_new_key(domains=["elsewhere.example"])
    assert act(limited.api, "cancel", template="offer") == (0, {"permission_denied": 42})
    assert sendy.json("jobs", "cancel", *choice, "--yes")["count"] == 40
    assert sendy.json("jobs", "cancel", *choice, "--yes") == {"count": 0, "skipped": 40, "skipped_for": {"ended": 40}}
    sendy("streams", "resume", "default")
    for job in good:
        account.wait(job["id"])
    assert not any(provider.stored[job["recipient"]] for job in wrong)
    account.wait_for_credits(97)


def test_support_cancels_one_job_and_the_other_recipients_still_get_the_email(stack, account, provider):
    answer, support = threading.Event(), account.with_new_key(scope="support")
    ok(account.api.patch("/streams/default", json={"paused": True}))
    slow = provider.script(unique_address(), Step(data="451 4.3.0 Later", hold=answer))
    queued, in_flight, other = (
        job["id"] for job in account.send(to=[unique_address(), slow, unique_address()])["jobs"]
    )
    sendy = Command(stack.env | {"SENDY_API_KEY": support.key})
    for _ in range(2):
        assert sendy.json("jobs", "cancel", queued)["error"]["code"] == "canceled"
    ok(account.api.patch("/streams/default", json={"paused": False}))
    try:
        account.wait(in_flight, "processing")
        assert ok(support.api.post(f"/jobs/{in_flight}/cancel"))["status"] == "processing"
    finally:
        answer.set()
    account.wait(in_flight, "failed", error="canceled", attempts=1)
    account.wait(other)
    assert "too late" in sendy("jobs", "cancel", other, exits=1).stderr
    account.wait_for_credits(99)


def test_a_job_that_is_canceled_in_flight_is_not_tried_again(account, provider):
    answer = threading.Event()
    recipient = provider.script(unique_address(), Step(data="451 4.3.0 Later", hold=answer))
    job_id = account.send_job(to=recipient)
    try:
        account.wait(job_id, "processing")
        assert act(account.api, "cancel", recipient=recipient) == (1, {})
        assert act(account.api, "cancel", recipient=recipient) == (0, {"already_canceled": 1})
    finally:
        answer.set()
    account.wait(job_id, "failed", error="canceled", attempts=1)
    account.wait_for_credits(100)
    eventually(lambda: not account.stack.sql("intake", "SELECT FROM stops WHERE account_id = $1", account.id))


def test_retry_now_moves_the_jobs_that_wait_for_a_retry_and_no_scheduled_one(account):
    waiting, scheduled = (account.send_job(scheduled_at=tomorrow()) for _ in range(2))
    # The shared stack retries within a second, so the long wait is planted.
    account.stack.sql(
        "intake", "UPDATE jobs SET attempts = 1, error_code = 'provider_unavailable' WHERE id = $1", waiting
    )
    account.stack.sql("intake", "UPDATE emails SET scheduled_at = NULL WHERE id = $1", account.job(waiting)["email_id"])
    assert act(account.api, "retry-now", status="queued") == (1, {"scheduled": 1})
    account.wait(waiting, attempts=2)
    assert account.job(scheduled)["status"] == "queued"


def test_an_action_reaches_every_job_across_pages(stack):
    account = stack.new_account(credits=1100)
    emails = [account.email(to=[unique_address() for _ in range(50)], scheduled_at=tomorrow()) for _ in range(22)]
    ok(account.post(emails, path="/emails/batch"), 202)
    assert act(account.api, "cancel", dry_run=True, subject="hello") == (1100, {})
    assert act(account.api, "cancel", subject="hello") == (1100, {})
    account.wait_for_credits(1100)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "`filter` may not be empty"),
        ({"filter": {}}, "`filter` may not be empty"),
        ({"filter": {"status": "queued", "template": ""}}, "`filter.template` is empty"),
        ({"filter": {"status": "queued", "created_after": ""}}, "`filter.created_after` is empty"),
        ({"filter": {"status": "queued", "recipient": None}}, "`filter.recipient` is empty"),
        ({"filter": {"status": "queued", "template_version": ""}}, "`filter.template_version` is empty"),
        ({"filter": {"subject": " "}}, "`filter.subject` is empty"),
        ({"filter": {"status": "waiting"}}, "`filter.status` must be one of"),
        ({"filter": {"status": "queued"}, "cursor": uuid.UUID(int=1).hex}, "`cursor`"),
    ],
)
def test_a_filter_that_could_mean_more_than_was_meant_is_refused(account, body, words):
    assert words in refused(account.api.post("/job-actions/cancel", json=body), 400, "invalid_request")
