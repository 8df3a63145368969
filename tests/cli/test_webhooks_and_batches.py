"""`sendy webhooks` and `sendy batch` against the real stack."""

import json

import pytest

from tests.support.command import Command
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


@pytest.fixture
def sendy(account):
    return Command.of(account)


def test_a_webhook_is_kept_from_its_adding_to_its_deletion(sendy, account):
    with Receiver() as receiver:
        hook = sendy.json("webhooks", "add", receiver.url, "--event=job.queued, credits.low")
        assert hook["events"] in (["job.queued", "credits.low"], ["credits.low", "job.queued"])
        job_id = account.send_job()
        [delivery] = eventually(lambda: sendy.json("webhooks", "deliveries", hook["id"], "--status=succeeded"))
        assert job_id in sendy("webhooks", "deliveries", hook["id"]).stdout
        sendy("webhooks", "replay", hook["id"], delivery["id"])
        eventually(lambda: len(receiver.posts) == 2)

        assert "whsec_" in sendy("webhooks", "rotate-secret", hook["id"]).stdout
        assert "whsec_" not in sendy("webhooks", "show", hook["id"]).stdout
        assert [sendy.json("webhooks", each, hook["id"])["enabled"] for each in ("disable", "enable")] == [False, True]
        assert receiver.url in sendy("webhooks", "list").stdout
        sendy("webhooks", "delete", hook["id"], "--yes")
    assert sendy.json("webhooks", "list") == []


def test_a_batch_is_the_same_as_an_array_or_as_lines_and_is_sent_once(sendy, account):
    emails = [account.email(subject=subject) for subject in ("Grüße", "Hello")]
    lines = "".join(json.dumps(email, ensure_ascii=False) + "\r\n" for email in emails)

    first = sendy.json("batch", "-", "--key=k", stdin=json.dumps(emails, indent=2))
    again = sendy.json("batch", "-", "--key=k", stdin=lines.encode("utf-8-sig"))
    assert [(email["id"], True) for email in first] == [(email["id"], email["replayed"]) for email in again]
    account.wait_for_credits(98)


def test_a_batch_with_one_bad_email_sends_none(sendy, account):
    assert "[1]" in sendy("batch", "-", stdin=json.dumps([account.email(), account.email(to="nobody")]), exits=2).stderr
    assert "not JSON" in sendy("batch", "-", stdin="[{", exits=2).stderr
    assert account.jobs() == []
