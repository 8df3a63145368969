"""An address is put in every place that it can go, and erased. Then all that Sendy stores is searched for it."""

import uuid
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime

import psycopg
import pytest

from sendy_intake.main import JOB_OUTBOX
from tests.support.account import job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.provider import Step
from tests.support.traces import traces_of
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver


class Person:
    """Someone whose address an account has spread about."""

    def __init__(self, account):
        self.account = account
        self.name = f"ada{uuid.uuid4().hex[:12]}"
        self.address = f"{self.name}@{account.domain}"
        self.other = unique_address()

    def spread(self, provider):
        account, address = self.account, self.address
        verp = f"bounces-{address.replace('@', '=')}@{account.domain}"
        provider.script(self.other, Step(data=f"250 2.0.0 Taken from <{verp}>"))
        provider.script(address, Step(data=f"554 5.6.0 <{address}> does not take this content"))
        self.body = {
            "from": f'"{address} via Shop" <{verp}>',
            "to": [address, self.other],
            "reply_to": address,
            "subject": f"For {address}",
            "text": f"Hello {address}",
            "headers": {"Message-ID": f"<1.{address}>"},
            "tags": [{"name": "user", "value": address}],
        }
        headers = {"Idempotency-Key": f"welcome/{address}", "X-Request-Id": f"for/{address}"}
        self.sent = ok(account.api.post("/emails", json=self.body, headers=headers), 202)
        self.waiting = account.send(**self.body | {"scheduled_at": tomorrow()})
        to_others = [
            account.send_job(**{"from": address}),
            account.send_job(reply_to=address),
            account.send_job(subject=f"{address.upper()} has signed up."),
            *job_ids_in(account.submit(account.message(key="k"), [unique_address()], sender=verp)),
        ]
        for job_id in (*to_others, *(job["id"] for job in self.sent["jobs"])):
            eventually(lambda job_id=job_id: account.job(job_id)["status"] in ("accepted", "failed"))
        fingerprint = "SELECT substring(fingerprint FROM 2 FOR 32) FROM submissions WHERE $1::uuid = ANY(job_ids)"
        [(self.hash_of_recipients,)] = account.stack.sql("intake", fingerprint, self.sent["jobs"][0]["id"])

    def erase(self):
        return ok(self.account.api.post("/erasures", json={"address": self.address}))

    def traces(self):
        return traces_of(self.account.stack, self.name, self.hash_of_recipients)


@contextmanager
def no_event_is_published(stack):
    """As while Kafka is away: the relay's turn is taken, so events wait in the outbox."""
    with psycopg.connect(stack.database_url("intake"), autocommit=True, sslmode="disable") as connection:
        connection.execute("SELECT pg_advisory_lock(%s)", [JOB_OUTBOX.lock_id])
        yield


def back_up_webhooks(stack, hook):
    """Returns a function that puts back all that a restore would, for one endpoint."""
    deliveries = stack.sql("webhooks", "SELECT id, event FROM deliveries WHERE webhook_id = $1", hook["id"])
    [(done_before,)] = stack.sql("webhooks", "SELECT done_before FROM erasure_progress")

    def restore():
        with psycopg.connect(stack.database_url("webhooks"), sslmode="disable") as tx:
            tx.execute("UPDATE erasure_progress SET done_before = %s", [done_before])
            of_the_hook = "SELECT job_id FROM deliveries WHERE webhook_id = %s"
            tx.execute(f"DELETE FROM erased_jobs WHERE job_id IN ({of_the_hook})", [hook["id"]])
            for delivery_id, event in sorted(deliveries):
                tx.execute("UPDATE deliveries SET event = %s WHERE id = %s", [event, delivery_id])

    return restore


@pytest.mark.slow
@pytest.mark.parametrize("timing", ["all is stored", "webhooks is behind", "Kafka is away", "webhooks is restored"])
def test_an_erased_address_is_in_no_column_and_no_log(stack, account, provider, timing):
    person = Person(account)
    meanwhile = {"webhooks is behind": stack.frozen("webhooks"), "Kafka is away": no_event_is_published(stack)}
    with Receiver() as receiver:
        hook = ok(account.api.post("/webhooks", json={"url": receiver.url}))
        with meanwhile.get(timing, nullcontext()):
            person.spread(provider)
            if timing not in meanwhile:
                eventually(lambda: len(receiver.taken()) == 6 * 3 + 2)
            copies = {"webhooks is behind": "intake.emails.tags", "Kafka is away": "intake.outbox.events"}
            assert person.traces() >= {
                "intake.submissions.fingerprint",
                copies.get(timing, "webhooks.deliveries.event"),
            }
            restore = back_up_webhooks(stack, hook)
            erased = person.erase()
            assert (erased["jobs"], erased["other_emails"]) == (2, 4)
            posts_before = len(receiver.posts)
            if timing == "Kafka is away":
                assert person.traces() == {"intake.bodies.content", "intake.emails.envelope_sender"}

        # The other recipient still gets the message, and then it goes too.
        ok(account.api.patch(f"/emails/{person.waiting['id']}", json={"scheduled_at": datetime.now(UTC).isoformat()}))
        last_job = person.waiting["jobs"][1]["id"]
        assert account.wait(last_job)["recipient"] == person.other
        eventually(lambda: (last_job, "job.accepted") in receiver.taken())
        if timing == "webhooks is restored":
            restore()

        def nothing_is_left():
            assert person.traces() == set()
            return True

        eventually(nothing_is_left, seconds=60)
        ok(account.api.delete(f"/webhooks/{hook['id']}"))

    if timing != "webhooks is behind":  # which may post what Kafka already had before it learns of the erasure
        assert person.name not in str([post.body for post in receiver.posts[posts_before:]])
    key = f"welcome/{person.address}"
    assert ok(account.post(person.body, key), 202)["id"] == person.sent["id"]
    refused(account.post(person.body | {"text": "Changed"}, key), 409, "idempotency_conflict")


def test_mail_that_names_only_a_similar_address_is_left_alone(account):
    address = unique_address("a")
    similar = [f"m{address}", f"mary.{address}", f"mary+{address}", f"{address}.uk", f"{address}anic.example"]
    kept = [account.send_job(subject=f"About {each}", scheduled_at=tomorrow()) for each in similar]
    named = [f"({address})", f"?user={address.replace('@', '%40')}&", f"{address}."]
    gone = [account.send_job(subject=f"About {each}", scheduled_at=tomorrow()) for each in named]

    assert ok(account.api.post("/erasures", json={"address": address}))["other_emails"] == len(gone)
    assert [bool(account.job(each)["subject"]) for each in kept + gone] == [True] * len(kept) + [False] * len(gone)
    assert all(job["recipient"] and job["status"] == "queued" for job in account.jobs())
