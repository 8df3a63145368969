"""Jobs: their states, retries and events."""

import threading
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.provider import Step


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def test_an_email_reaches_the_provider_and_is_charged_once(account, provider):
    to = unique_address()
    email = account.send(key="welcome/1", to=to, tags=[{"name": "kind", "value": "welcome"}])

    [job] = email["jobs"]
    assert uuid.UUID(email["id"]).version == uuid.UUID(job["id"]).version == 7
    assert email | {"status": "queued", "replayed": False, "idempotency_key": "welcome/1"} == email
    assert job | {"email_id": email["id"], "recipient": to, "delivery_status": "unknown", "attempts": 0} == job
    assert "next_attempt_at" in job and "error" not in job
    account.wait(job["id"], attempts=1)
    assert provider.wait_for(to).message["Message-ID"] == email["message_id"]
    account.wait_for_credits(99)
    assert ok(account.api.get("/usage")) == {"data": [{"date": email["created_at"][:10], "accepted": 1}]}


def test_a_plain_consumer_sees_each_change_in_order(stack, account, provider):
    to = provider.script(unique_address(), Step(rcpt="450 4.2.0 Greylisted"))
    email = account.send(key="k", to=to, tags=[{"name": "a", "value": "b"}])

    events = stack.kafka_events(email["jobs"][0]["id"], 5)
    assert [(event.sequence, event.type) for event in events] == list(
        enumerate(["job.queued", "job.processing", "job.retrying", "job.processing", "job.accepted"], 1)
    )
    retry = events[2]
    assert (retry.account_id, retry.email_id, retry.recipient) == (account.id, email["id"], to)
    assert (retry.status, retry.error.code, retry.idempotency_key) == ("queued", "provider_unavailable", "k")
    assert (retry.message_id, retry.tags[0].value) == (email["message_id"], "b")
    assert not any(b"Hello there" in event.SerializeToString() for event in events)


def test_each_distinct_recipient_gets_one_job_at_its_first_spelling(account):
    email = account.send(
        to=["Ada@Example.org", "ada@example.ORG", "a.da@example.org", "ada+x@example.org"],
        cc="a@münchen.example",
        bcc=["A@xn--mnchen-3ya.example", "ADA@example.org"],
    )
    recipients = [job["recipient"] for job in email["jobs"]]
    assert recipients == ["Ada@example.org", "a.da@example.org", "ada+x@example.org", "a@xn--mnchen-3ya.example"]


def test_temporary_failures_retry_with_growing_delays_until_attempts_run_out(account, provider):
    to = provider.script(unique_address(), *[Step(rcpt="451 4.3.0 Not now")] * 4)
    job_id = account.send_job(to=to)

    job = account.wait(job_id, "failed", error="attempts_exhausted", attempts=4)
    assert "451 4.3.0 Not now" in job["error"]["message"]
    times = [datetime.fromisoformat(entry["time"]) for entry in account.timeline(job_id)]
    for failed, retried, delay in zip(times[2::2], times[3::2], (0.2, 0.6, 1.8), strict=False):
        assert (retried - failed).total_seconds() >= delay * 0.8
    account.wait_for_credits(100)
    assert account.suppressed() == {}


@pytest.mark.parametrize("reply", ["554 5.6.0 Bad content", "552 5.3.4 Too big", "550 5.1.1 User unknown"])
def test_a_refusal_after_the_final_dot_fails_at_once_and_releases_the_credit(account, provider, reply):
    job_id = account.send_job(to=provider.script(unique_address(), Step(data=reply)))

    account.wait(job_id, "failed", error="provider_rejected", attempts=1, delivery_status="unknown")
    assert account.timeline(job_id)[-1]["detail"] == reply
    account.wait_for_credits(100)
    assert account.used() == 0


def test_a_lost_confirmation_sends_the_same_bytes_again_and_charges_once(account, provider):
    to = provider.script(unique_address(), Step(data=None))

    job = account.wait(account.send_job(to=to), attempts=2)
    first, second = provider.stored[to]
    assert first.content == second.content
    assert "error" not in job
    account.wait_for_credits(99)
    assert account.used() == 1


@pytest.mark.slow
def test_a_confirmation_slower_than_a_lease_makes_one_copy_and_one_charge(account, provider):
    to = provider.script(unique_address(), Step(hold_seconds=7))

    account.wait(account.send_job(to=to), attempts=1)
    assert len(provider.stored[to]) == 1
    account.wait_for_credits(99)


def test_an_email_shows_the_first_status_that_any_job_has(account, provider):
    release = threading.Event()
    slow = provider.script(unique_address(), Step(hold=release))
    email = account.send(to=[slow, "reject@simulator.test"])

    account.wait(email["jobs"][1]["id"], "failed")
    assert ok(account.api.get(f"/emails/{email['id']}"))["status"] == "processing"
    account.wait_for_credits(99, reserved=1)
    release.set()
    account.wait(email["jobs"][0]["id"])
    assert ok(account.api.get(f"/emails/{email['id']}"))["status"] == "accepted"


def test_a_paused_accounts_jobs_wait_and_use_no_attempts(stack, account):
    job_id = account.send_job(scheduled_at=in_seconds(3600))
    account.update(paused=True)
    stack.sql("intake", "UPDATE jobs SET next_attempt_at = now() WHERE id = $1", job_id)
    other = stack.new_account()

    refused(account.post(account.email()), 403, "account_paused")
    other.wait(other.send_job())
    assert account.job(job_id) | {"status": "queued", "attempts": 0} == account.job(job_id)
    account.update(paused=False)
    account.wait(job_id, attempts=1)


def test_a_scheduled_email_waits_for_its_time(account):
    when = in_seconds(1)
    job = account.wait(account.send_job(scheduled_at=when))
    assert datetime.fromisoformat(job["ended_at"]) >= datetime.fromisoformat(when)


def test_cancel_fails_the_queued_jobs_and_leaves_the_others(account, provider):
    release = threading.Event()
    in_flight = provider.script(unique_address(), Step(hold=release))
    sent = account.send(to=in_flight)
    scheduled = account.send(to=[unique_address(), unique_address()], scheduled_at=in_seconds(3600))
    provider.wait_for(in_flight)

    assert ok(account.api.post(f"/emails/{sent['id']}/cancel"))["status"] == "processing"
    canceled = ok(account.api.post(f"/emails/{scheduled['id']}/cancel"))
    assert [job["error"]["code"] for job in canceled["jobs"]] == ["canceled", "canceled"]
    release.set()
    account.wait_for_credits(99)


def test_a_job_still_queued_at_its_expiry_fails_even_while_paused(stack, account):
    job_id = account.send_job(scheduled_at=in_seconds(3600), expires_at=in_seconds(7200))
    account.update(paused=True)
    stack.sql("intake", "UPDATE jobs SET next_attempt_at = now(), expires_at = now() WHERE id = $1", job_id)

    account.wait(job_id, "failed", error="expired", attempts=0)
    account.wait_for_credits(100)


def test_a_purge_cancels_only_what_was_queued(stack, account):
    queued = account.send_job(scheduled_at=in_seconds(3600))
    done = account.wait(account.send_job())

    assert ok(stack.admin.post(f"/accounts/{account.id}/purge")) == {"canceled": 1}
    assert account.job(queued)["error"]["code"] == "canceled"
    assert account.job(done["id"])["status"] == "accepted"
    account.wait(account.send_job())
    account.wait_for_credits(98)


def test_connections_to_the_provider_are_reused(account, provider):
    recipients = [unique_address() for _ in range(3)]
    for to in recipients:
        account.wait(account.send_job(to=to))
    assert len({provider.wait_for(to).connection for to in recipients}) < 3
