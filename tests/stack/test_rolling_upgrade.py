"""The first release's services, replaced one by one in the order that docs/operations.md gives."""

import signal
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from sendy_cli.audit import run_audit
from sendy_deploy.local.home import is_free
from tests.deploy.checkout import run
from tests.support.account import job_ids_in, ok, unique_address
from tests.support.release import FIRST_RELEASE, sendy_at
from tests.support.stack import SENDY, Stack
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

pytestmark = pytest.mark.slow

ORDER = ("billing", "suppression", "webhooks", "intake", "dispatcher", "smtp-edge", "console")


@contextmanager
def unsupervised(stack):
    """So that a service that is ended stays so."""
    stack.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        stack.process.send_signal(signal.SIGCONT)


@contextmanager
def replaced(stack, service):
    port = stack.port(service)
    addresses = {"grpc_listen": f"127.0.0.1:{port}"}
    environment = stack.environment_of(service, admin_key=stack.env["SENDY_ADMIN_KEY"], **addresses)
    stack.send_signal(service, signal.SIGTERM)
    eventually(partial(has_exited, stack.pid(service)))
    with subprocess.Popen([*SENDY, "serve", service], env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: not is_free(port))
            yield
        finally:
            process.terminate()


def has_exited(pid):
    with open(f"/proc/{pid}/stat") as status:
        return status.read().rpartition(") ")[2].startswith("Z")


def check_mail_flows(account, provider, receiver, step):
    """Takes three credits."""
    by_http, by_smtp, bouncing = unique_address(), unique_address(), f"bounce+{step}@simulator.test"
    email = account.email(to=[by_http, bouncing])
    eventually(lambda: account.post(email, step).status_code == 202)
    sent, bounced = (job["id"] for job in ok(account.post(email, step), 202)["jobs"])
    submit = partial(account.submit, account.message(key=step), [by_smtp])
    eventually(lambda: submit()[0] == 250)

    for job_id in (sent, *job_ids_in(submit())):
        account.wait(job_id)
        eventually(lambda job_id=job_id: any(job_id.encode() in post.body for post in receiver.posts))
    account.wait(bounced, delivery_status="bounced")
    account.wait(account.send_job(to=bouncing), "failed", error="recipient_suppressed")
    assert [len(provider.stored[to]) for to in (by_http, by_smtp)] == [1, 1]


def test_mail_flows_once_with_each_mix_of_releases(tmp_path, provider):
    settings = {"providers": provider.url, "webhook_allow_networks": "127.0.0.0/8", "retry_base_seconds": 0.2}
    with Receiver() as receiver, Stack(tmp_path, sendy=sendy_at(FIRST_RELEASE), **settings) as stack:
        account = stack.new_account()
        ok(account.api.post("/webhooks", json={"url": receiver.url, "events": ["job.accepted"]}))
        run(*SENDY, "migrate", env=stack.environment_of("intake"))
        with unsupervised(stack), ExitStack() as new_services:
            for done, service in enumerate(ORDER, 1):
                new_services.enter_context(replaced(stack, service))
                check_mail_flows(account, provider, receiver, service)
                account.wait_for_credits(100 - 3 * done)
            assert run_audit(stack.admin).differences == []
