"""What happens while each part is away."""

import shutil
import threading
import time

import pytest

from sendy_cli.audit import run_audit
from tests.support.account import ok, refused, unique_address
from tests.support.charges import clear_books, job_unknown_to_intake
from tests.support.provider import Step
from tests.support.topic import made_up_event, publish
from tests.support.waiting import eventually


def assert_told_to_retry(account):
    response = account.post(account.email(), "refused")
    refused(response, 503, "unavailable")
    assert response.headers["Retry-After"]


def assert_billing_reads_kafka_again(stack):
    account = stack.new_account()
    with job_unknown_to_intake(account) as job_id:
        publish(stack, [made_up_event("job.accepted", job_id=job_id, account_id=account.id)])
        eventually(account.used, seconds=120)


@pytest.mark.slow
def test_without_kafka_mail_flows_credits_settle_and_events_wait(stack, account):
    with stack.down("kafka"):
        job_id = account.wait(account.send_job())["id"]
        account.wait_for_credits(99)
        assert ok(stack.admin.get("/queue"))["unpublished_events"] >= 3
    assert [event.sequence for event in stack.kafka_events(job_id, 3, seconds=90)] == [1, 2, 3]
    assert_billing_reads_kafka_again(stack)


@pytest.mark.slow
def test_a_lost_topic_loses_no_credit_and_is_made_again(stack, account):
    with stack.down("kafka"):
        account.wait(account.send_job())
        stack.sql("intake", "DELETE FROM outbox")
        shutil.rmtree(stack.data / "kafka")
        account.wait_for_credits(99)
    eventually(lambda: not ok(stack.admin.get("/queue"))["unpublished_events"], seconds=90)
    assert len(stack.kafka_events(account.send_job(), 3)) == 3
    assert_billing_reads_kafka_again(stack)


@pytest.mark.slow
def test_without_billing_mail_is_taken_and_sent_within_the_balance_and_charged_later(stack, account, provider):
    release = threading.Event()
    body = account.email(to=provider.script(unique_address(), Step(hold=release, data="451 4.3.0 Later")))
    email = ok(account.post(body, "k"), 202)

    with stack.down("billing"):
        account.wait(account.send_job())
        assert account.submit(account.message(), ["a@example.org"])[0] == 250
        refused(account.post(account.email(to=[unique_address() for _ in range(98)])), 402, "insufficient_credits")
        assert ok(account.post(body, "k"), 202)["id"] == email["id"]
        release.set()
        account.wait(email["jobs"][0]["id"], attempts=2)
    account.wait_for_credits(97)


@pytest.mark.slow
def test_with_suppression_hung_nothing_is_sent_and_no_attempt_is_used(stack, account, provider):
    to = unique_address()
    with stack.frozen("suppression"):
        job_id = account.send_job(to=to)
        eventually(lambda: account.job(job_id).get("error", {}).get("code") == "suppression_check_unavailable")
        assert not provider.stored[to]
    assert account.wait(job_id)["attempts"] == 1


@pytest.mark.slow
def test_a_dispatcher_killed_in_mid_attempt_loses_nothing_and_new_jobs_wait(stack, account, provider):
    to = provider.script(unique_address(), Step(hold_seconds=60))
    interrupted = account.send_job(to=to)
    provider.wait_for(to)

    with stack.down("dispatcher"):
        waiting = account.send_job()
        account.wait(interrupted, "queued", error="attempt_interrupted")
        assert account.job(waiting)["attempts"] == 0
    account.wait(interrupted, attempts=2)
    account.wait_for_credits(98)


@pytest.mark.slow
def test_a_late_acceptance_of_a_failed_job_goes_in_its_timeline_uncharged(stack, account, provider):
    release = threading.Event()
    to = provider.script(unique_address(), Step(hold=release))
    email = account.send(to=to)
    job_id = email["jobs"][0]["id"]
    provider.wait_for(to)

    with stack.frozen("dispatcher"):
        release.set()
        account.wait(job_id, "queued", error="attempt_interrupted")
        ok(account.api.post(f"/emails/{email['id']}/cancel"))
    eventually(lambda: account.timeline(job_id)[-1]["type"] == "job.accepted_late")
    account.wait(job_id, "failed", error="canceled")
    account.wait_for_credits(100)


@pytest.mark.parametrize("part", ["intake", "postgres"])
@pytest.mark.slow
def test_an_outage_longer_than_a_lease_refuses_new_mail_and_duplicates_nothing(stack, account, provider, part):
    early, late = threading.Event(), threading.Event()
    recipients = [provider.script(unique_address(), Step(hold=release)) for release in (early, late)]
    jobs = account.send(to=recipients)["jobs"]
    for to in recipients:
        provider.wait_for(to)

    with account.smtp() as client, stack.down(part):
        lease_over = time.monotonic() + 5
        early.set()
        assert_told_to_retry(account)
        client.mail(account.sender)
        client.rcpt("a@example.org")
        assert client.data(account.message())[0] == 451
        eventually(lambda: time.monotonic() > lease_over)
    late.set()
    for job in jobs:
        account.wait(job["id"], attempts=1)
    assert [len(provider.stored[to]) for to in recipients] == [1, 1]
    account.wait_for_credits(98)


@pytest.mark.slow
def test_a_job_whose_dkim_key_does_not_open_waits_alone_until_it_does(stack, account, provider):
    broken, to = stack.new_account(), unique_address()
    [(sealed,)] = stack.sql("intake", "SELECT sealed_private_key FROM domains WHERE account_id = $1", broken.id)
    set_key = "UPDATE domains SET sealed_private_key = $2 WHERE account_id = $1"

    stack.sql("intake", set_key, broken.id, b"junk")
    try:
        job_id = broken.send_job(to=to)
        eventually(lambda: len(broken.timeline(job_id)) > 2)  # an attempt has begun and ended
        account.wait(account.send_job())
        assert not provider.stored[to]
    finally:
        stack.sql("intake", set_key, broken.id, sealed)
    broken.wait(job_id, attempts=1, seconds=90)
    broken.wait_for_credits(99)


def test_the_audit_names_a_dropped_job_and_a_double_charge(stack, account):
    dropped = account.wait(account.send_job())["id"]
    account.wait_for_credits(99)

    def ours():
        return [text for text in run_audit(stack.admin, patience_seconds=0).differences if account.id in text]

    assert ours() == []
    stack.sql("intake", "DELETE FROM jobs WHERE id = $1", dropped)
    stack.sql("billing", "UPDATE daily_usage SET accepted = 2 WHERE account_id = $1", account.id)
    try:
        no_job, double_charge, figure = ours()
    finally:
        stack.sql("intake", "SELECT recount_figures()")
        stack.sql("intake", "UPDATE balances SET taken = 0 WHERE account_id = $1", account.id)
        clear_books(account)
    assert dropped in no_job and "has no job" in no_job
    assert double_charge.endswith("is 1 over its charges.") and figure.endswith("is 1 over the count of its jobs.")


@pytest.mark.parametrize(("column", "said"), [("granted", "has granted 100"), ("taken", "has reserved 1")])
def test_the_audit_names_a_balance_that_is_wrong(stack, account, column, said):
    change = f"UPDATE balances SET {column} = {column} + $2 WHERE account_id = $1"
    stack.sql("intake", change, account.id, 1)
    try:
        [found] = [text for text in run_audit(stack.admin, patience_seconds=0).differences if account.id in text]
    finally:
        stack.sql("intake", change, account.id, -1)
    assert said in found
