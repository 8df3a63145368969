"""The runbook for rotating secrets, followed on two replicas of each service while mail is being sent."""

import smtplib
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from standardwebhooks import Webhook

from sendy_common.runtime.settings import EXIT_BAD_SETTINGS
from sendy_deploy.local.home import free_port
from sendy_deploy.services import WITH_DATABASE, variable
from tests.deploy.production import Site
from tests.support.account import ok, refused, unique_address
from tests.support.checkout import follow
from tests.support.domains import records_by_purpose
from tests.support.reports import bounce_mail
from tests.support.signatures import verifies
from tests.support.stack import SENDY
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

SECRETS = ("SENDY_SERVICE_TOKEN", "SENDY_ADMIN_KEY", "SENDY_SECRET_KEY")
URLS = [variable(service, "DATABASE_URL") for service in WITH_DATABASE]
CREDITS = 100_000
PAUSE_SECONDS = 0.1  # between sends


class Operator:
    """Keeps the site's secrets in a file `.env`, and works on it by the runbook."""

    def __init__(self, site, folder):
        self.site, self.file = site, folder / ".env"
        self.file.write_text("".join(f"{name}={site.env[name]}\n" for name in (*SECRETS, *URLS)))

    def follow(self, step, **variables):
        environment = self.site.env | variables
        output = follow("operations.md", "Rotate secrets", step, cwd=self.file.parent, env=environment)
        self.site.env |= dict(line.split("=", 1) for line in self.file.read_text().splitlines())
        return output


@pytest.fixture
def site(servers, provider, dns_server):
    """Its databases belong to a role of their own, whose password can change without harm to other tests."""
    site, role = Site(servers, provider, replicas=2), f"role_{uuid.uuid4().hex[:8]}"
    databases = [httpx.URL(site.env[name]).path.lstrip("/") for name in URLS]
    servers.psql(
        f"CREATE ROLE {role} LOGIN PASSWORD 'first'", *(f"ALTER DATABASE {each} OWNER TO {role}" for each in databases)
    )
    site.env |= {name: str(httpx.URL(site.env[name]).copy_with(username=role, password="first")) for name in URLS}
    site.env |= {
        "SENDY_BOUNCE_DOMAIN": "bounces.example.com",
        "SENDY_PUBLIC_URL": f"https://{site.home.address('api')}",
        "SENDY_DNS_SERVER": dns_server.address,
    }
    site.sendy("migrate")
    with site.running():
        yield site


@contextmanager
def steady_sending(account):
    """Gives the recipients so far. As any client should, it tries a 503 again under the same key."""
    recipients, retries, stop = [], [], threading.Event()

    def send():
        while not stop.wait(PAUSE_SECONDS):
            email, key = account.email(), uuid.uuid4().hex
            while (response := account.post(email, key)).status_code == 503 and len(retries) < 2000:
                retries.append(key)
                stop.wait(PAUSE_SECONDS)
            ok(response, 202)
            recipients.append(email["to"])

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield recipients
        finally:
            stop.set()
    sending.result()
    print(f"{len(recipients)} sends, and {len(retries)} answers of 503")


def bounce(site, received):
    report = bounce_mail(received.recipient, "5.1.1", "550 5.1.1 No such user")
    with smtplib.SMTP("127.0.0.1", site.home.port("dispatcher-1-bounces"), "mx.test", timeout=60) as client:
        client.sendmail("", received.sender, report)


def unsubscribe(site, received):
    link = received.message["List-Unsubscribe"].strip("<>")
    return httpx.post(link, data={"List-Unsubscribe": "One-Click"}, verify=site.tls, trust_env=False).status_code


def start_without_old_keys(site, service):
    own = {"SENDY_SECRET_KEY_OLD": "", "SENDY_GRPC_LISTEN": f"127.0.0.1:{free_port()}"}
    return subprocess.run([*SENDY, "serve", service], env=site.env | own, capture_output=True, timeout=90).returncode


@pytest.mark.slow
def test_every_secret_is_rotated_under_steady_sending_with_no_failed_job_and_no_duplicate(
    site, provider, dns_server, tmp_path
):
    operator, before = Operator(site, tmp_path), dict(site.env)
    account, earlier = site.new_account(CREDITS, trusted=False), site.new_account()
    old_key = records_by_purpose(account.prove_domain(dns_server))["dkim"]
    ok(earlier.api.post("/streams", json={"name": "news", "kind": "bulk"}))
    readers = [unique_address() for _ in range(4)]
    earlier.send(to=readers, stream="news")
    letters = [provider.wait_for(reader) for reader in readers]

    with Receiver() as receiver, steady_sending(account) as recipients:
        hook = ok(earlier.api.post("/webhooks", json={"url": receiver.url, "events": ["job.queued"]}))
        shown = operator.follow("A DKIM key", account=account.id, domain=account.domain)
        new_key = records_by_purpose(ok(account.api.get("/domains"))["data"][0])["next_dkim"]
        assert new_key["value"] in shown
        dns_server.records[new_key["name"]] = [new_key["value"]]
        site.sendy("domains", "verify", account.domain, "--account", account.id)

        # The password shares a restart with the first step, as the runbook allows.
        operator.follow("The database password")
        operator.follow("1. List the new values")
        site.roll()
        operator.follow("2. Make them current")
        site.roll()
        assert all(site.env[name] != before[name] for name in (*SECRETS, *URLS))
        assert subprocess.run(["psql", before[URLS[0]], "-c", ""], env=site.env, capture_output=True).returncode == 2

        eventually(lambda: ok(site.admin.get("/queue")))  # with the old admin key
        eventually(lambda: unsubscribe(site, letters[0]) == 200)
        bounce(site, letters[1])
        assert earlier.suppressed()[readers[1]] == "hard_bounce"
        assert [start_without_old_keys(site, each) for each in ("intake", "webhooks")] == [EXIT_BAD_SETTINGS] * 2

        operator.follow("3. Reseal")
        operator.follow("4. Drop the old values")
        operator.follow("Dropping an old secret key")
        site.roll()
        eventually(lambda: refused(site.admin.get("/queue"), 401, "unauthenticated"))
        eventually(lambda: unsubscribe(site, letters[2]) == 404)
        bounce(site, letters[3])
        assert readers[3] not in earlier.suppressed()
        job_id = eventually(earlier.send_job)
        post = eventually(lambda: receiver.posts, seconds=90)[0]
        assert Webhook(hook["secret"]).verify(post.body, post.headers)["data"]["job_id"] == job_id

    account.wait_for_credits(CREDITS - len(recipients), seconds=120)
    assert len(recipients) > 50 and account.jobs(status="failed") == []
    assert {len(provider.stored[recipient]) for recipient in recipients} == {1}
    sent = [provider.stored[recipient][0].content for recipient in recipients]
    assert verifies(sent[0], [old_key]) and verifies(sent[-1], [new_key])
    assert all(verifies(content, [old_key, new_key]) for content in sent)
