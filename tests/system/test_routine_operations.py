"""An ordinary day's work on the database and the secrets loses nothing and repeats nothing."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from sendy_cli.audit import run_audit
from sendy_common.runtime.settings import EXIT_BAD_SETTINGS
from tests.support.account import ok, unique_address
from tests.support.database_faults import changed_password, missing_tables, read_only, revoked_privilege, session
from tests.support.provider import Step
from tests.support.stack import SENDY, Stack
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

pytestmark = pytest.mark.slow

# The first failures come from dropped connections. The fault lasts until new ones have failed too.
FAULT_SECONDS = 2
MOST_CONNECTIONS = 14  # of a replica, as docs/deployment.md says


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider):
    with Stack(
        tmp_path_factory.mktemp("operations"),
        providers=provider.url,
        lease_seconds=10,
        retry_base_seconds=0.2,
        webhook_allow_networks="127.0.0.0/8",
    ) as running:
        yield running


@pytest.fixture
def account(stack):
    """Waits out the reconnections that the test before may have caused."""
    return eventually(stack.new_account)


@pytest.fixture
def receiver(account):
    with Receiver() as server:
        hook = eventually(lambda: ok(account.api.post("/webhooks", json={"url": server.url})))
        yield server
        account.api.delete(f"/webhooks/{hook['id']}")


@contextmanager
def rotated_token(stack):
    """Intake has the new token, and its callers the old one."""
    own_ports = {
        "grpc_listen": f"127.0.0.1:{stack.port('intake')}",
        "metrics_listen": f"127.0.0.1:{stack.port('intake-metrics')}",
    }
    with stack.down("intake"), stack.another("intake", service_token="rotated" * 4, **own_ports):
        yield


def refused_reports(stack):
    return stack.count("intake", "sendy_rpc_errors_total", method="Report")


def complaints(stack, part):
    return sum(stack.log(part).count(f'"level": "{level}"') for level in ("warning", "error"))


@pytest.mark.parametrize("fault", [changed_password, rotated_token, missing_tables, revoked_privilege, read_only])
def test_sends_in_flight_go_once_and_every_event_is_delivered(stack, account, provider, receiver, fault):
    confirm = threading.Event()
    recipients = [provider.script(unique_address(), Step(hold=confirm)) for _ in range(10)]

    with ExitStack() as during:
        # So that the first events are waiting in Kafka when the fault begins.
        with stack.frozen("webhooks"):
            jobs = eventually(lambda: account.send(key="ten", to=recipients))["jobs"]
            for to in recipients:
                provider.wait_for(to)
            eventually(lambda: not ok(stack.admin.get("/queue"))["unpublished_events"])
            attempts = [account.job(job["id"])["attempts"] for job in jobs]
            complained = complaints(stack, "webhooks")
            during.enter_context(fault(stack))
        refused = refused_reports(stack)
        confirm.set()
        eventually(lambda: refused_reports(stack) > refused)
        if fault is not rotated_token:
            eventually(lambda: complaints(stack, "webhooks") > complained)
        time.sleep(FAULT_SECONDS)

    assert [account.wait(job["id"])["attempts"] for job in jobs] == attempts
    assert [len(provider.stored[to]) for to in recipients] == [1] * 10
    events = {(job["id"], event["type"]) for job in jobs for event in account.timeline(job["id"])}
    assert len(events) >= 30
    eventually(lambda: receiver.taken() == events)
    account.wait_for_credits(90)
    assert run_audit(stack.admin).differences == []


def test_sending_resumes_soon_after_a_read_only_spell(stack, account):
    def send_many():
        """Enough at once to fill the pool."""
        with ThreadPoolExecutor(8) as pool:
            return {each.status_code for each in pool.map(account.post, [account.email() for _ in range(16)])}

    account.grant(10_000)
    with read_only(stack, ["intake"]):
        for _ in range(3):
            assert send_many() == {503}
    eventually(lambda: send_many() == {202}, seconds=15)
    account.wait(account.send_job())


def test_impatient_listers_behind_a_lock_leave_no_queries_running(stack, account):
    def list_impatiently(_):
        with suppress(httpx.TimeoutException):
            account.api.get("/jobs", timeout=0.3)
        [row] = stack.sql(
            "postgres",
            "SELECT count(*) AS n FROM pg_stat_activity WHERE datname = 'intake' AND backend_type = 'client backend'",
        )
        return row["n"] - 1  # the one that holds the lock

    with session(stack, "intake") as operator, operator.transaction(), ThreadPoolExecutor(8) as pool:
        operator.execute("LOCK jobs")
        assert max(pool.map(list_impatiently, range(80))) <= MOST_CONNECTIONS
        assert account.credits() == {"available": 100, "reserved": 0}
    account.wait(eventually(account.send_job))
    assert len(account.jobs()) == 1


@pytest.mark.parametrize("service", ["intake", "webhooks", "dispatcher"])
def test_a_service_with_another_secret_key_refuses_to_start(stack, account, receiver, service):
    environment = stack.environment_of(service, secret_key="another" * 4, bounce_listen="")
    result = subprocess.run([*SENDY, "serve", service], env=environment, capture_output=True, text=True, timeout=30)
    assert result.returncode == EXIT_BAD_SETTINGS
    assert "SENDY_SECRET_KEY" in result.stderr
