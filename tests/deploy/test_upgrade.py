"""The first release's data under today's code, upgraded in the order that docs/operations.md gives.

The release fills one account, is migrated while it serves, and fills another. Then it crashes with work in hand.
"""

import signal
import smtplib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from standardwebhooks import Webhook

from sendy_cli.audit import run_audit
from tests.support.account import Account, job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.checkout import run
from tests.support.database_faults import session
from tests.support.provider import Step
from tests.support.release import FIRST_RELEASE, sendy_at
from tests.support.reports import bounce_mail
from tests.support.signatures import verifies
from tests.support.stack import SENDY, Stack
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

pytestmark = pytest.mark.slow

# Nothing that waits moves on by itself, so the tests see what the release left.
STILL = {"retry_base_seconds": 3600, "lease_seconds": 3600, "claim_seconds": 3600}
TAG = {"name": "kind", "value": "grüße"}


@dataclass
class Customer:
    account: Account
    hook: dict
    requests: dict = field(default_factory=dict)  # by idempotency key
    jobs: dict = field(default_factory=dict)  # the same
    pages: dict = field(default_factory=dict)  # by path, as the release showed them

    def send(self, key, **fields):
        self.requests[key] = self.account.email(**fields)
        [self.jobs[key]] = ok(self.account.post(self.requests[key], key), 202)["jobs"]
        return self.jobs[key]["id"]

    def submit(self):
        parts = "--B\r\n\r\nHello\r\n--B\r\nContent-Type: application/pdf\r\n\r\n%PDF\r\n--B--\r\n"
        headers = ('Content-Type: multipart/mixed; boundary="B"', "Sendy-Tag: way=smtp")
        message = self.account.message(*headers, key="smtp", body=parts)
        return job_ids_in(self.account.submit(message, [f"{name}@{self.account.domain}" for name in ("a", "B")]))


def fill(stack, provider, receiver):
    account = stack.new_account()
    hook = ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.accepted"]}))
    customer = Customer(account, hook)
    ok(account.api.post("/suppressions", json={"address": "manual@example.org"}))
    ok(stack.admin.post("/blocks", json={"address": "blocked@example.org", "account_id": account.id}))

    attachment = {"filename": "Prüfung.ics", "content": "SGVsbG8="}
    rich = {"html": "<p>Grüße</p>", "replyTo": "Renée <r@münchen.example>", "headers": {"X-Order": "7"}}
    account.wait(customer.send("rich", tags=[TAG], attachments=[attachment], **rich))
    for name, status in (("delivered", "delivered"), ("bounce", "bounced"), ("complaint", "complained")):
        account.wait(customer.send(name, to=f"{name}@simulator.test"), delivery_status=status)
    account.wait(customer.send("rejected", to="reject@simulator.test"), "failed")
    account.wait(customer.send("suppressed", to="manual@example.org"), "failed")
    deferred = provider.script(unique_address(), Step(rcpt="450 4.2.0 Greylisted"))
    account.wait(customer.send("retrying", to=deferred), "queued", error="provider_unavailable")
    for key in ("scheduled", "canceled"):
        customer.send(key, scheduled_at=tomorrow())
    ok(account.api.post(f"/emails/{customer.jobs['canceled']['email_id']}/cancel"))
    for job_id in customer.submit():
        account.wait(job_id)
    account.wait(customer.send("bounces later"))
    account.wait_for_credits(91, reserved=2)

    paths = ["/suppressions", "/api-keys", "/webhooks", "/usage", "/credits", "/jobs", "/jobs?tag=kind:grüße"]
    paths += ["/jobs?tag=way:smtp", "/jobs?idempotency_key=rich", "/jobs?recipient=bounce@simulator.test"]
    paths += [f"/jobs?status={status}" for status in ("queued", "accepted", "failed")]
    paths += [f"/jobs?delivery_status={status}" for status in ("unknown", "bounced")]
    for job in customer.jobs.values():
        paths += [f"/emails/{job['email_id']}", f"/jobs/{job['id']}/events"]
    customer.pages = {path: ok(account.api.get(path)) for path in paths}
    assert all(page.get("data", True) for page in customer.pages.values())
    return customer


def crash_with_work_in_hand(stack, provider, receiver):
    """Leaves a delivery to retry, a job in mid-attempt and a claim that has its credit."""
    account = stack.new_account()
    customer = Customer(account, ok(account.api.post("/webhooks", json={"url": receiver.url})))
    receiver.status = 500
    to = provider.script(unique_address(), Step(hold=threading.Event()))
    customer.send("processing", to=to)
    provider.wait_for(to)
    eventually(lambda: any(post.status == 500 for post in receiver.posts))

    customer.requests["pending"] = account.email()
    with session(stack, "intake") as operator, operator.transaction(), ThreadPoolExecutor() as pool:
        operator.execute("LOCK bodies")
        answer = pool.submit(account.post, customer.requests["pending"], "pending")
        account.wait_for_credits(98, reserved=2)
        for part in ("dispatcher", "intake"):
            stack.send_signal(part, signal.SIGKILL)
        assert answer.result().status_code == 503
    assert len(stack.sql("intake", "SELECT id FROM submissions WHERE state = 'pending'")) == 1
    return customer


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, provider, receiver):
    data = tmp_path_factory.mktemp("upgrade")
    settings = {"providers": provider.url, "webhook_allow_networks": "127.0.0.0/8", **STILL}
    with Stack(data, sendy=sendy_at(FIRST_RELEASE), **settings) as old:
        customers = {"before the migration": fill(old, provider, receiver)}
        run(*SENDY, "migrate", env=old.environment_of("intake"))
        customers["after the migration"] = fill(old, provider, receiver)
        assert run_audit(old.admin).differences == []
        assert [part for part in ("intake", "billing", "suppression", "webhooks") if "Traceback" in old.log(part)] == []
        customers["crashed"] = crash_with_work_in_hand(old, provider, receiver)

    receiver.status = 204
    with Stack(data, **settings) as new:
        for customer in customers.values():
            was = customer.account
            customer.account = Account(new, was.id, was.key, was.domain)
        # Read at once, since the tests go on to change them.
        shown = {
            name: {path: ok(customer.account.api.get(path)) for path in (*customer.pages, "/stats")}
            for name, customer in customers.items()
        }
        yield new, customers, shown


@pytest.fixture(params=["before the migration", "after the migration"])
def when(request):
    return request.param


@pytest.fixture
def customer(upgraded, when):
    return upgraded[1][when]


def cut_to(old, new):
    """The new answer without the members that have been added since."""
    if isinstance(old, dict):
        return {name: cut_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and len(old) == len(new):
        return [cut_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_everything_reads_as_it_did(upgraded, when):
    _, customers, shown = upgraded
    for path, page in customers[when].pages.items():
        assert cut_to(page, shown[when][path]) == page, path


def test_the_daily_figures_count_the_jobs_of_the_release(upgraded, when):
    rows = upgraded[2][when]["/stats"]["data"]
    expected = {"accepted": 7, "failed": 3, "delivered": 1, "bounced": 1, "complained": 1, "soft_bounced": 0}
    assert {name: sum(row[name] for row in rows) for name in expected} == expected
    assert {row["stream"] for row in rows} == {"default"}


def test_old_keys_replay_and_still_conflict(customer):
    account = customer.account
    for key, request in customer.requests.items():
        email = ok(account.post(request, key), 202)
        assert (email["replayed"], email["jobs"][0]["id"]) == (True, customer.jobs[key]["id"])
    refused(account.post(account.email(), "rich"), 409, "idempotency_conflict")
    assert set(customer.submit()) == {job["id"] for job in customer.pages["/jobs?tag=way:smtp"]["data"]}


def test_an_old_return_address_still_takes_a_bounce(customer, provider):
    account, job = customer.account, customer.jobs["bounces later"]
    report = bounce_mail(job["recipient"], "5.1.1", "550 5.1.1 No such user")
    with smtplib.SMTP("127.0.0.1", account.stack.port("bounce"), "mx.test", timeout=60) as client:
        client.sendmail("", provider.wait_for(job["recipient"]).sender, report)
    account.wait(job["id"], delivery_status="bounced")
    assert account.suppressed()[job["recipient"]] == "hard_bounce"


def test_old_entries_and_blocks_still_stop_mail(customer):
    for address in ("manual@example.org", "blocked@example.org", "bounce@simulator.test"):
        customer.account.wait(customer.account.send_job(to=address), "failed", error="recipient_suppressed")


def test_a_waiting_job_goes_signed_with_the_old_key_and_is_posted_with_the_old_secret(customer, provider, receiver):
    account, job = customer.account, customer.jobs["scheduled"]
    ok(account.api.patch(f"/emails/{job['email_id']}", json={"scheduled_at": "2020-01-01T00:00:00Z"}))
    account.wait(job["id"], attempts=1)
    [domain] = ok(account.api.get("/domains"))["data"]
    assert verifies(provider.wait_for(job["recipient"]).content, domain["records"])
    [post] = eventually(lambda: [post for post in receiver.posts if post.data["job_id"] == job["id"]])
    assert Webhook(customer.hook["secret"]).verify(post.body, post.headers)["type"] == "job.accepted"


def test_work_that_was_in_hand_is_finished_once_and_the_books_agree(upgraded, provider, receiver):
    stack, customers, _ = upgraded
    customer = customers["crashed"]
    account, interrupted = customer.account, customer.jobs["processing"]

    [claim] = stack.sql("intake", "SELECT job_ids[1]::text AS job_id FROM submissions WHERE state = 'pending'")
    [job] = ok(account.post(customer.requests["pending"], "pending"), 202)["jobs"]
    assert job["id"] == claim["job_id"]
    account.wait(job["id"], attempts=1)

    account.wait(interrupted["id"], "processing")
    ok(stack.admin.post(f"/jobs/{interrupted['id']}/events", json={"delivery_status": "delivered"}))
    account.wait(interrupted["id"], attempts=1, delivery_status="delivered")
    assert len(provider.stored[interrupted["recipient"]]) == 1

    stack.sql("webhooks", "UPDATE deliveries SET next_attempt_at = now() WHERE status = 'pending'")
    eventually(lambda: (interrupted["id"], "job.queued") in receiver.taken())
    account.wait_for_credits(98)
    assert run_audit(stack.admin).differences == []
