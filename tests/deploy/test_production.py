"""The production commands, with two replicas of each service and TLS on every link."""

import json
import os
import re
import signal
import smtplib
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import pytest
import yaml
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from sendy.billing.v1.credits_pb2 import GetCreditsRequest
from sendy.billing.v1.credits_pb2_grpc import CreditServiceStub
from sendy_deploy.services import SERVICES
from tests.deploy.production import Site
from tests.support.account import ok, unique_address
from tests.support.checkout import ROOT, follow, run
from tests.support.silence import silence
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# What shows that a replica has done its service's own work.
WORK = {
    "intake": ("sendy_rpc_seconds_count", {"method": "SendEmail"}),
    "billing": ("sendy_rpc_seconds_count", {"method": "GetCredits"}),
    "suppression": ("sendy_rpc_seconds_count", {"method": "Check"}),
    "dispatcher": ("sendy_attempts_total", {"result": "accepted"}),
    "smtp-edge": ("sendy_smtp_messages_total", {"result": "queued"}),
    "webhooks": ("sendy_rpc_seconds_count", {"method": "ListWebhooks"}),
}


@pytest.fixture(scope="module")
def site(servers, provider):
    site = Site(servers, provider, replicas=2)
    site.sendy("migrate")
    with site.running():
        yield site


@pytest.fixture
def account(site):
    return site.new_account(credits=10_000)


def submit(site, account, replica="smtp-edge-1"):
    recipient = unique_address()
    with smtplib.SMTP("127.0.0.1", site.home.port(f"{replica}-smtp"), "client.test", timeout=60) as client:
        client.starttls(context=site.tls)
        client.login("anyone", account.key)
        client.sendmail(account.sender, recipient, account.message())
    return recipient


def logged(site, service, **fields):
    lines = (json.loads(line) for line in site.log(service).splitlines() if line.startswith("{"))
    return [line for line in lines if line | fields == line]


def test_an_email_is_sent_and_charged_through_kafka(account, provider):
    recipient = unique_address()
    account.wait(account.send_job(to=recipient))
    assert provider.wait_for(recipient).message["Subject"] == "Hello"
    account.wait_for_credits(9_999, seconds=90)


def test_every_replica_gets_work(site, account):
    def has_worked(service, replica):
        if service == "console":
            # It counts no pages. But Envoy connects only to pass a request on, so look for its connection.
            connected = rf":{site.home.port(f'{replica}-pages'):04X} \S+ 01 "
            return re.search(connected, Path("/proc/net/tcp").read_text())
        metric, labels = WORK[service]
        return site.count(replica, metric, **labels)

    def idle_after_more_work():
        account.send(to=[unique_address() for _ in range(8)])
        ok(account.api.get("/webhooks"))
        account.credits()
        for page in (f"https://{site.home.address('console')}/", f"https://{site.home.address('admin')}/console/"):
            assert "Sign in" in account.api.get(page, follow_redirects=True).text
        for replica in site.replicas["smtp-edge"]:
            submit(site, account, replica)
        return [
            replica for service in SERVICES for replica in site.replicas[service] if not has_worked(service, replica)
        ]

    def all_have_worked():
        assert idle_after_more_work() == []
        return True

    eventually(all_have_worked, seconds=90)


def test_the_documented_commands_make_a_first_account_that_can_send(site, provider):
    output = follow("deployment.md", "The first account", env=site.env | {"CURL_CA_BUNDLE": str(site.servers.cert)})
    key = re.search(r'"secret": ?"(.+?)"', output)[1]
    assert ok(site.client(key).get("/credits"))["available"] == 1000
    email = {"from": "hello@shop.example", "to": unique_address(), "subject": "Hello", "text": "Hello"}
    ok(site.client(key).post("/emails", json=email, headers={"Idempotency-Key": "first"}), 202)
    assert "d=shop.example" in provider.wait_for(email["to"]).message["DKIM-Signature"]


def pid_of(site, part):
    return int((site.home.path / f"run/{part}.pid").read_text())


def send_20_at_once(account):
    """None is refused or tried again, and Envoy gives a request up after 30 s."""
    with ThreadPoolExecutor(20) as pool:
        assert len(set(pool.map(lambda _: account.send_job(), range(20)))) == 20


def test_sends_go_round_silent_connections_to_intake(site, account):
    send_20_at_once(account)
    assert silence(pid_of(site, "envoy"), [site.home.port(name) for name in site.replicas["intake"]]) >= 2
    send_20_at_once(account)
    assert len(account.jobs()) == 40


def test_sends_go_round_a_frozen_replica(site, account):
    send_20_at_once(account)
    os.kill(pid_of(site, "intake-2"), signal.SIGSTOP)
    try:
        send_20_at_once(account)
        send_20_at_once(account)
    finally:
        os.kill(pid_of(site, "intake-2"), signal.SIGCONT)
    assert len(account.jobs()) == 60


def test_smtp_takes_a_key_only_over_tls(site, account, provider):
    with smtplib.SMTP("127.0.0.1", site.home.port("smtp-edge-1-smtp"), "client.test") as client:
        client.ehlo()
        assert not client.has_extn("auth")
    recipient = unique_address()
    with smtplib.SMTP_SSL("127.0.0.1", site.home.port("smtp-edge-1-smtps"), "client.test", context=site.tls) as client:
        client.login("anyone", account.key)
        client.sendmail(account.sender, recipient, account.message())
    assert provider.wait_for(recipient).message["From"] == account.sender


@pytest.mark.parametrize("listener", ["api", "admin", "console"])
def test_envoy_refuses_plain_http(site, listener):
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://{site.home.address(listener)}/", trust_env=False, verify=False)


def test_grpc_is_served_over_tls_on_the_public_port(site, account):
    credentials = grpc.ssl_channel_credentials(site.servers.cert.read_bytes())
    with grpc.secure_channel(site.home.address("api"), credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        key = [("authorization", f"Bearer {account.key}")]
        assert CreditServiceStub(channel).GetCredits(GetCreditsRequest(), metadata=key).available == 10_000


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_answers_only_callers_with_a_certificate_from_the_ca(site, service):
    ca, key, cert = (Path(site.env[f"SENDY_MTLS_{name}"]).read_bytes() for name in ("CA", "KEY", "CERT"))

    def check_health(*identity):
        options = [("grpc.ssl_target_name_override", "sendy.internal"), ("grpc.enable_http_proxy", 0)]
        credentials = grpc.ssl_channel_credentials(ca, *identity)
        with grpc.secure_channel(site.home.address(f"{service}-1"), credentials, options) as channel:
            return HealthStub(channel).Check(HealthCheckRequest(), timeout=30).status

    assert check_health(key, cert) == HealthCheckResponse.SERVING
    for identity in [(), (site.servers.key.read_bytes(), site.servers.cert.read_bytes())]:
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            check_health(*identity)


def test_a_callers_request_id_follows_its_email_across_services(site, account):
    request_id = uuid.uuid4().hex
    account.api.headers["X-Request-Id"] = request_id
    response = account.post(account.email())
    [job] = ok(response, 202)["jobs"]
    assert response.headers["x-request-id"] == request_id
    assert logged(site, "intake", request_id=request_id, job_ids=[job["id"]])
    eventually(lambda: logged(site, "dispatcher", request_id=request_id, job_id=job["id"]))


def test_an_smtp_refusal_has_one_request_id_in_the_logs_of_the_edge_and_intake(site):
    account = site.new_account(credits=0)
    with pytest.raises(smtplib.SMTPDataError):
        submit(site, account)
    [line] = logged(site, "intake", account_id=account.id)
    assert logged(site, "smtp-edge", request_id=line["request_id"], name="insufficient_credits")


def test_no_log_holds_a_secret(site, account):
    account.wait(account.send_job())
    names = ("SENDY_SERVICE_TOKEN", "SENDY_ADMIN_KEY", "SENDY_SECRET_KEY", "SENDY_KAFKA_PASSWORD")
    secrets = [account.key, site.home.secret("postgres_password"), *(site.env[name] for name in names)]
    assert [service for service in SERVICES if any(secret in site.log(service) for secret in secrets)] == []


def test_envoy_validates_its_config(site):
    config = site.home.path / "config/envoy.yaml"
    assert "OK" in run(site.servers.programs.envoy, "--mode", "validate", "-c", config)


def served_families(site):
    return [family for service in SERVICES for family in site.metrics(f"{service}-1")]


def test_every_metric_in_a_rule_or_the_dashboard_is_served(site):
    suffixes = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}
    served = {family.name + suffix for family in served_families(site) for suffix in suffixes.get(family.type, [""])}
    [group] = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
    panels = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())["panels"]
    for query in group["rules"] + [target for panel in panels for target in panel["targets"]]:
        used = set(re.findall(r"\b(?:sendy_\w+|process_\w+|up\b)", query["expr"]))
        assert used
        assert used <= served | {"up"}


def test_every_metric_is_in_the_docs(site):
    page = (ROOT / "docs/operations.md").read_text()
    names = {family.name for family in served_families(site) if family.name.startswith("sendy_")}
    assert [name for name in names if f"`{name.removesuffix('_created')}" not in page] == []
