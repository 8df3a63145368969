"""Events that fail through their own fault are kept, hold up nothing, and can be run again."""

import base64

import pytest

from sendy_common.fields import new_id
from tests.support.account import ok, refused
from tests.support.charges import job_unknown_to_intake
from tests.support.command import Command
from tests.support.topic import made_up_event, publish
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


@pytest.fixture
def sendy(account):
    return Command.of(account)


def kept(sendy, service, job_id):
    return [each for each in sendy.json("set-aside", "list", f"--service={service}") if each["job_id"] == job_id]


def test_bad_events_are_kept_once_and_the_event_behind_them_is_still_charged(stack, account, sendy):
    junk, poison = b"\xff" + new_id().encode(), made_up_event("job.accepted", account_id="x\0")

    with job_unknown_to_intake(account) as job_id:
        behind = made_up_event("job.accepted", job_id=job_id, account_id=account.id)
        publish(stack, [junk, poison, poison, behind], key="one partition")
        eventually(lambda: account.used() == 1)

    [listed] = eventually(lambda: kept(sendy, "billing", poison.job_id))
    assert (listed["event_id"], listed["event_type"]) == (poison.id, "job.accepted")
    assert listed["reason"] and "payload" not in listed
    shown = [sendy.json("set-aside", "show", each["id"], "--service=billing") for each in kept(sendy, "billing", "")]
    assert [base64.b64decode(each["payload"]) for each in shown].count(junk) == 1
    assert 'sendy_set_aside_events{by="billing"}' in stack.metrics("billing")

    [result] = sendy.json("set-aside", "retry", listed["id"], exits=1)
    assert result == {"id": listed["id"], "service": "billing", "succeeded": False, "reason": listed["reason"]}
    sendy("set-aside", "discard", listed["id"], exits=2)
    sendy("set-aside", "discard", listed["id"], "--yes")
    assert kept(sendy, "billing", poison.job_id) == []
    sendy("set-aside", "retry", listed["id"], exits=5)


def test_an_event_that_the_books_refused_is_charged_once_when_they_are_mended(stack, account, sendy):
    with job_unknown_to_intake(account) as job_id:
        stack.sql("billing", f"ALTER TABLE charges ADD CONSTRAINT planted CHECK (job_id <> '{job_id}')")
        publish(stack, [made_up_event("job.accepted", job_id=job_id, account_id=account.id)])
        [listed] = eventually(lambda: kept(sendy, "billing", job_id))
        assert "planted" in listed["reason"]

        stack.sql("billing", "ALTER TABLE charges DROP CONSTRAINT planted")
        assert sendy.json("set-aside", "retry", listed["id"])[0]["succeeded"]
        refused(stack.admin.post(f"/set-aside/billing/{listed['id']}/retry"), 404, "not_found")
        assert account.used() == 1


def test_an_event_that_cannot_be_queued_for_a_webhook_is_kept_and_the_next_is_posted(stack, account, sendy):
    with Receiver() as receiver:
        hook = ok(account.api.post("/webhooks", json={"url": receiver.url}))
        poison = made_up_event("job.queued", id="not an id", account_id=account.id)
        behind = made_up_event("job.queued", account_id=account.id)
        publish(stack, [poison, behind], key="one partition")

        eventually(lambda: receiver.taken() == {(behind.job_id, "job.queued")})
        [listed] = eventually(lambda: kept(sendy, "webhooks", poison.job_id))
        assert "not an id" in listed["reason"]
        ok(account.api.delete(f"/webhooks/{hook['id']}"))

    # Now that nobody wants it, running it succeeds.
    sendy("set-aside", "retry", exits=2)
    results = sendy.json("set-aside", "retry", listed["id"], "--service=webhooks")
    assert [each["succeeded"] for each in results] == [True]


def test_events_that_intake_cannot_publish_are_kept_and_the_rest_of_their_row_is_published(stack, sendy):
    huge, good = made_up_event("job.queued", recipient="x" * 1_100_000), made_up_event("job.queued")
    payloads = [b"\xff" + new_id().encode(), huge.SerializeToString(), good.SerializeToString()]
    stack.sql(
        "intake", "INSERT INTO outbox (account_id, event_count, events) VALUES ($1, 3, $2::bytea[])", new_id(), payloads
    )

    assert stack.kafka_events(good.job_id, 1) == [good]
    [listed] = eventually(lambda: kept(sendy, "intake", huge.job_id))
    results = sendy.json("set-aside", "retry", "--all", "--service=intake", exits=1)
    assert {"It is not a JobEvent.", f"Its {huge.ByteSize()} bytes are more than Kafka takes."} <= {
        each["reason"] for each in results
    }

    # As if the topic's limit had been raised.
    huge.recipient = "short@example.org"
    stack.sql(
        "intake", "UPDATE set_aside_events SET payload = $2 WHERE id = $1", listed["id"], huge.SerializeToString()
    )
    sendy("set-aside", "retry", listed["id"])
    assert stack.kafka_events(huge.job_id, 1) == [huge]
