"""The commands that docs/operations.md gives for an incident, and the figures that announce one."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.account import ok, refused, unique_address
from tests.support.checkout import follow
from tests.support.provider import Provider, Step
from tests.support.stack import Stack, clean_environment
from tests.support.waiting import eventually


def run_entry(account, heading, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = account.stack.env | {"SENDY_API_KEY": account.key, "PATH": path, "no_proxy": "*"}
    return follow("operations.md", heading, env=clean_environment() | settings | variables)


@pytest.mark.slow
def test_after_an_outage(stack, account, provider):
    since, failed = datetime.now(UTC).isoformat(), stack.count("intake", "sendy_jobs_failed_total")
    recipient = provider.script(unique_address(), *[Step(rcpt="451 4.3.0 Not now")] * 4)
    account.wait(account.send_job(to=recipient), "failed", error="attempts_exhausted")
    assert stack.count("intake", "sendy_jobs_failed_total") > failed
    accepted = stack.count("intake", "sendy_acceptance_seconds_count", kind="transactional")
    assert "Jobs resent: 1." in run_entry(account, "After an outage", since=since)
    provider.wait_for(recipient)
    eventually(lambda: stack.count("intake", "sendy_acceptance_seconds_count", kind="transactional") > accepted)


@pytest.mark.slow
def test_wrong_mail_is_going_out(account):
    ok(account.api.post("/streams", json={"name": "offers"}))
    ok(account.api.patch("/streams/offers", json={"paused": True}))
    ok(account.api.post("/templates", json={"name": "offer", "subject": "Offer", "text": "100% off"}))
    body = {"from": account.sender, "to": unique_address(), "stream": "offers", "template": {"id": "offer"}}
    [wrong], good = ok(account.post(body), 202)["jobs"], account.send_job(stream="offers")
    run_entry(account, "Wrong mail is going out", stream="offers", template="offer", version="1")
    account.wait(good)
    account.wait(wrong["id"], "failed", error="canceled")


def test_refused_submissions_are_counted_by_their_cause(stack):
    def counted():
        return stack.count("intake", "sendy_submissions_refused_total", name="insufficient_credits")

    account, before = stack.new_account(credits=0), counted()
    refused(account.post(account.email()), 402, "insufficient_credits")
    assert counted() == before + 1


@pytest.mark.slow
def test_a_digest_that_waits_its_turn_is_not_counted_with_late_resets(tmp_path):
    with Provider() as slow, Stack(tmp_path, providers=f"{slow.url}?rate=2") as stack:
        account = stack.new_account(credits=1000)
        ok(account.api.post("/streams", json={"name": "digest", "kind": "bulk"}))
        digest = [account.email(stream="digest", to=[unique_address() for _ in range(20)]) for _ in range(10)]
        ok(account.post(digest, path="/emails/batch"), 202)

        def age(kind):
            return stack.count("intake", "sendy_oldest_due_job_seconds", kind=kind)

        eventually(lambda: age("bulk") > 1)
        assert age("transactional") == 0
        ok(account.post(account.email(to=[unique_address() for _ in range(50)])), 202)
        eventually(lambda: 0 < age("transactional") < age("bulk"))
