"""A second console beside the stack's own, set up differently."""

import signal
import socket
import ssl
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local.home import free_port
from tests.support.account import ok
from tests.support.console import Console, account_console, secret_in
from tests.support.stack import SENDY, clean_environment
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@contextmanager
def replica(stack, **settings):
    """Yields the addresses of its two sites."""
    pages, admin_pages, health = (f"127.0.0.1:{free_port()}" for _ in range(3))
    settings |= {"console_listen": pages, "console_admin_listen": admin_pages, "grpc_listen": health}
    settings |= {name: stack.recall(name) for name in ("service_token", "secret_key")}
    settings |= {"kafka": stack.env["SENDY_KAFKA"]}
    for name in ("intake", "billing", "suppression", "webhooks"):
        settings[f"{name}_address"] = f"127.0.0.1:{stack.port(name)}"
    environment = clean_environment() | {f"SENDY_{name.upper()}": str(value) for name, value in settings.items()}

    def started():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(health.partition(":")[2]))) == 0

    process = subprocess.Popen([*SENDY, "serve", "console"], env=environment)
    try:
        eventually(started, seconds=60)
        yield pages, admin_pages
    finally:
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def test_replicas_share_a_sign_in_until_it_expires(stack, account):
    with replica(stack, console_session_seconds=4) as (pages, _):
        second = Console(f"http://{pages}")

        def is_let_in():
            second.cookies = account_console(account).cookies
            return second.get("/jobs").url.path == "/jobs"

        eventually(is_let_in)
        # The browser would keep this cookie for 12 hours, so it is the replica that ends it.
        eventually(lambda: second.get("/jobs").url.path == "/sign-in", every=0.25)

        behind_tls = second.sign_in(account.key, headers={"X-Forwarded-Proto": "https"}, follow_redirects=False)
        assert "Secure" in behind_tls.headers["set-cookie"].split("; ")


def test_with_mutual_tls_both_listeners_demand_a_certificate_from_the_ca(stack, tmp_path):
    ours, foreign = ((tmp_path / f"{name}.pem", tmp_path / f"{name}.key") for name in ("ours", "foreign"))
    write_self_signed(*ours)
    write_self_signed(*foreign)

    def get(url, identity):
        context = ssl.create_default_context(cafile=ours[0])
        if identity:
            context.load_cert_chain(*identity)
        return httpx.get(url, verify=context, trust_env=False, timeout=30)

    with replica(stack, mtls_ca=ours[0], mtls_cert=ours[0], mtls_key=ours[1]) as (pages, admin_pages):
        for door in (f"{pages}/sign-in", f"{admin_pages}/console/sign-in"):
            assert get(f"https://{door}", ours).status_code == 200
            for scheme, identity in (("https", None), ("https", foreign), ("http", None)):
                with pytest.raises(httpx.TransportError):
                    get(f"{scheme}://{door}", identity)


def test_a_new_replica_knows_the_last_hour_and_the_forms_that_another_took(stack, operator, account):
    account.update(name=account.domain)
    account.send(to=[f"complaint+{number}@simulator.test" for number in range(99)])
    row = f"{account.domain} 99 0.0% 100.00%"
    eventually(lambda: row in operator.read("/dashboard"), every=0.5)
    first = account_console(account)
    form = {"url": "http://127.0.0.1:9/hooks", "form_token": first.hidden("/webhooks", "form_token")}
    secret = secret_in(first.submit("/webhooks", "add", **form))

    with replica(stack) as (pages, admin_pages):
        second = Console(f"http://{pages}", cookies=first.cookies)
        assert secret_in(second.submit("/webhooks", "add", **form)) == secret
        assert len(ok(account.api.get("/webhooks"))["data"]) == 1
        dashboard = Console(f"http://{admin_pages}/console", cookies=operator.cookies)
        eventually(lambda: row in dashboard.read("/dashboard"), every=0.5)
        assert "count only the events since" not in dashboard.read("/dashboard")
