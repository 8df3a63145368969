"""Each release's data under today's code, upgraded by the steps in the changelog.

The release fills an account, and then crashes with work in hand: a job in mid-attempt, a submission that is half done,
and events that billing has not read.
"""

import signal
import smtplib
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc
import pytest
from standardwebhooks import Webhook

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.admin_pb2 import CreateAccountRequest, UpdateAccountRequest
from sendy.intake.v1.admin_pb2_grpc import AccountAdminServiceStub
from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.emails_pb2_grpc import EmailServiceStub
from sendy.intake.v1.internal_pb2 import AttemptReport, ReportRequest
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy_cli.audit import run_audit
from sendy_deploy.local.home import is_free
from tests.support.account import Account, job_ids_in, ok, refused, tomorrow, unique_address
from tests.support.database_faults import session
from tests.support.provider import Step
from tests.support.release import FIRST_RELEASE, SECOND_RELEASE, sendy_at
from tests.support.reports import bounce_mail
from tests.support.rpc import bearer, channel, reason_of
from tests.support.signatures import verifies
from tests.support.stack import SENDY, Stack
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

pytestmark = pytest.mark.slow

# Nothing that waits moves on by itself, so the tests see what the release left.
STILL = {"retry_base_seconds": 3600, "lease_seconds": 3600, "claim_seconds": 3600, "reconcile_seconds": 3600}
TAG = {"name": "kind", "value": "grüße"}


@dataclass
class Customer:
    account: Account
    hook: dict
    requests: dict = field(default_factory=dict)  # by idempotency key
    jobs: dict = field(default_factory=dict)  # the same
    pages: dict = field(default_factory=dict)  # by path, as the release showed them
    secrets: list = field(default_factory=list)  # that the webhook has had since its first
    read_key: str = ""

    def send(self, key, **fields):
        self.requests[key] = self.account.email(**fields)
        [self.jobs[key]] = ok(self.account.post(self.requests[key], key), 202)["jobs"]
        return self.jobs[key]["id"]

    def submit(self):
        parts = "--B\r\n\r\nHello\r\n--B\r\nContent-Type: application/pdf\r\n\r\n%PDF\r\n--B--\r\n"
        headers = ('Content-Type: multipart/mixed; boundary="B"', "Sendy-Tag: way=smtp")
        message = self.account.message(*headers, key="smtp", body=parts)
        return job_ids_in(self.account.submit(message, [f"{name}@{self.account.domain}" for name in ("a", "B")]))


def fill(stack, provider, receiver, later):
    """`later`: the release is the second, which keeps more."""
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
    account.grant(-10)
    account.wait_for_credits(81, reserved=2)

    paths = ["/domains"] if later else []
    paths += ["/suppressions", "/api-keys", "/webhooks", "/usage", "/credits", "/jobs", "/jobs?tag=kind:grüße"]
    paths += ["/jobs?tag=way:smtp", "/jobs?idempotency_key=rich", "/jobs?recipient=bounce@simulator.test"]
    paths += [f"/jobs?status={status}" for status in ("queued", "accepted", "failed")]
    paths += [f"/jobs?delivery_status={status}" for status in ("unknown", "bounced")]
    if later:
        paths += add_what_the_second_release_keeps(customer)
    for job in customer.jobs.values():
        paths += [f"/emails/{job['email_id']}", f"/jobs/{job['id']}/events"]
    customer.pages = {path: ok(account.api.get(path)) for path in paths}
    assert all(page.get("data", True) for page in customer.pages.values())
    return customer


def add_what_the_second_release_keeps(customer):
    """Returns the paths that show it."""
    api = customer.account.api
    ok(api.patch("/credits", json={"low_at": 50}))
    ok(api.post("/streams", json={"name": "news", "kind": "bulk"}))
    ok(api.post("/suppressions", json={"address": "left@example.org", "reason": "unsubscribe", "stream": "news"}))
    customer.read_key = customer.account.with_new_key("read").key
    for _ in range(2):  # after which the first secret and the second are kept in different ways
        customer.secrets.append(ok(api.post(f"/webhooks/{customer.hook['id']}/rotate-secret"))["secret"])
    [domain] = ok(api.get("/domains"))["data"]
    ok(api.patch(f"/domains/{domain['id']}", json={"subdomains": True}))
    ok(api.post(f"/domains/{domain['id']}/dkim-keys", json={}))
    ok(api.post(f"/domains/{domain['id']}/verify"))
    return ["/streams", "/suppressions?stream=news", "/suppressions?stream=*"]


def crash_with_work_in_hand(stack, provider, receiver):
    """Leaves a delivery to retry, a job in mid-attempt, two that billing does not know have ended, and a claim."""
    account = stack.new_account()
    customer = Customer(account, ok(account.api.post("/webhooks", json={"url": receiver.url})))
    receiver.status = 500
    to = provider.script(unique_address(), Step(hold=threading.Event()))
    customer.send("processing", to=to)
    provider.wait_for(to)
    eventually(lambda: any(post.status == 500 for post in receiver.posts))

    unheard = [account.send(scheduled_at=tomorrow()) for _ in range(2)]
    customer.requests["pending"] = account.email()
    with session(stack, "intake") as operator, operator.transaction(), ThreadPoolExecutor() as pool:
        operator.execute("LOCK bodies")
        answer = pool.submit(account.post, customer.requests["pending"], "pending")
        account.wait_for_credits(96, reserved=4)
        stack.send_signal("billing", signal.SIGSTOP)
        ok(account.api.post(f"/emails/{unheard[0]['id']}/cancel"))
        ok(stack.admin.post(f"/jobs/{unheard[1]['jobs'][0]['id']}/events", json={"delivery_status": "delivered"}))
        stack.process.send_signal(signal.SIGSTOP)  # so that it starts nothing again
        for part in ("dispatcher", "intake", "billing"):
            stack.send_signal(part, signal.SIGKILL)
        assert answer.result().status_code == 503
        stack.sql("intake", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'relation'")
    assert len(stack.sql("intake", "SELECT id FROM submissions WHERE state = 'pending'")) == 1
    assert stack.sql("billing", "SELECT reserved FROM balances WHERE account_id = $1", account.id) == [(4,)]
    return customer


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module", params=[FIRST_RELEASE, SECOND_RELEASE])
def release(request):
    return request.param


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, provider, receiver, dns_server, release):
    data = tmp_path_factory.mktemp("upgrade")
    settings = {"providers": provider.url, "webhook_allow_networks": "127.0.0.0/8", "dns_server": dns_server.address}
    settings |= STILL
    with Stack(data, sendy=sendy_at(release), **settings) as old:
        customers = {"filled": fill(old, provider, receiver, later=release != FIRST_RELEASE)}
        too_soon = subprocess.run([*SENDY, "migrate"], env=old.environment_of("intake"), capture_output=True, text=True)
        assert too_soon.returncode and "needs every Sendy service stopped" in too_soon.stderr and not too_soon.stdout
        try:
            customers["crashed"] = crash_with_work_in_hand(old, provider, receiver)
        finally:
            old.process.send_signal(signal.SIGINT)
            old.process.send_signal(signal.SIGCONT)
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


@pytest.fixture
def customer(upgraded):
    return upgraded[1]["filled"]


def cut_to(old, new):
    """The new answer without the members that have been added since."""
    if isinstance(old, dict):
        return {name: cut_to(old[name], value) for name, value in new.items() if name in old and name != "last_used_at"}
    if isinstance(old, list) and len(old) == len(new):
        return [cut_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_everything_reads_as_it_did(upgraded):
    _, customers, shown = upgraded
    for path, page in customers["filled"].pages.items():
        assert cut_to(page, shown["filled"][path]) == cut_to(page, page), path


def test_the_daily_figures_count_the_jobs_of_the_release(upgraded):
    rows = upgraded[2]["filled"]["/stats"]["data"]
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
    for secret in (customer.hook["secret"], *customer.secrets):
        assert Webhook(secret).verify(post.body, post.headers)["type"] == "job.accepted"


def test_work_that_was_in_hand_is_finished_once_and_the_books_agree(upgraded, provider, receiver):
    stack, customers, _ = upgraded
    customer = customers["crashed"]
    account, interrupted = customer.account, customer.jobs["processing"]

    account.wait_for_credits(98, reserved=1)
    [job] = ok(account.post(customer.requests["pending"], "pending"), 202)["jobs"]
    account.wait(job["id"], attempts=1)

    account.wait(interrupted["id"], "processing")
    ok(stack.admin.post(f"/jobs/{interrupted['id']}/events", json={"delivery_status": "delivered"}))
    account.wait(interrupted["id"], attempts=1, delivery_status="delivered")
    assert len(provider.stored[interrupted["recipient"]]) == 1

    stack.sql("webhooks", "UPDATE deliveries SET next_attempt_at = now() WHERE status = 'pending'")
    eventually(lambda: (interrupted["id"], "job.queued") in receiver.taken())
    account.wait_for_credits(97)
    assert run_audit(stack.admin).differences == []


def test_a_key_with_limits_still_works_within_them(customer):
    if not customer.read_key:
        pytest.skip("That release had no such keys")
    reader = customer.account.stack.client(customer.read_key)
    ok(reader.get("/jobs"))
    refused(reader.post("/suppressions", json={"address": "a@example.org"}), 403, "permission_denied")


def test_the_old_release_can_change_nothing_in_the_new_schema(upgraded, customer, release):
    stack, account = upgraded[0], customer.account
    waiting = account.send(scheduled_at=tomorrow())
    own_key, admin_key = bearer(account.key), bearer(stack.env["SENDY_ADMIN_KEY"])
    environment = stack.environment_of("intake")
    port = int(environment["SENDY_GRPC_LISTEN"].rpartition(":")[2])
    report = AttemptReport(job_id=waiting["jobs"][0]["id"], verdict="VERDICT_ACCEPTED")
    token = bearer(stack.recall("service_token"))
    tables = ("accounts", "balances", "jobs", "stops")
    before = [stack.sql("intake", f"SELECT * FROM {table} ORDER BY 1") for table in tables]

    with subprocess.Popen([*sendy_at(release), "serve", "intake"], env=environment) as old, channel(port) as line:
        try:
            eventually(lambda: not is_free(port))
            accounts, emails = AccountAdminServiceStub(line), EmailServiceStub(line)
            for method, request, metadata in (
                (emails.SendEmail, SendEmailRequest(**account.email(to=["a@example.org"])), own_key),
                (emails.CancelEmail, IdRequest(id=waiting["id"]), own_key),
                (QueueServiceStub(line).Report, ReportRequest(reports=[report]), token),
                (accounts.CreateAccount, CreateAccountRequest(name="Old"), admin_key),
                (accounts.UpdateAccount, UpdateAccountRequest(id=account.id, paused=True), admin_key),
                (accounts.PurgeAccount, IdRequest(id=account.id), admin_key),
            ):
                with pytest.raises(grpc.RpcError) as refusal:
                    method(request, metadata=metadata, timeout=30)
                assert reason_of(refusal.value) in ("unavailable", "internal")
        finally:
            old.terminate()
    assert [stack.sql("intake", f"SELECT * FROM {table} ORDER BY 1") for table in tables] == before
