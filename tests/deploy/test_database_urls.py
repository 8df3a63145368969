"""Postgres as hosts offer it: behind a pooler, or with a URL that insists on channel binding."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from sendy_cli.audit import run_audit
from sendy_deploy.local.home import free_port, is_free
from sendy_deploy.services import WITH_DATABASE, variable
from tests.deploy.production import Site
from tests.support.account import ok
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

URLS = [variable(service, "DATABASE_URL") for service in WITH_DATABASE]


@pytest.fixture
def site(servers, provider):
    return Site(servers, provider, replicas=1, services=(*WITH_DATABASE, "dispatcher"))


def migrate_and_use_every_database(site):
    site.sendy("migrate")
    with site.running(), Receiver() as receiver:
        account = eventually(site.new_account)
        eventually(lambda: ok(account.api.post("/webhooks", json={"url": receiver.url})))
        job = account.wait(account.send_job(to="bounce@simulator.test"), delivery_status="bounced")
        assert account.jobs(recipient="bounce@simulator.test") == [job]
        assert account.suppressed() == {"bounce@simulator.test": "hard_bounce"}
        eventually(lambda: (job["id"], "job.bounced") in receiver.taken(), seconds=60)
        account.wait_for_credits(99, seconds=60)
        assert run_audit(site.admin).differences == []


@contextmanager
def pgbouncer(home, folder):
    """With its default settings, but for the addresses and the login."""
    port = free_port()
    (folder / "users").write_text(f'"sendy" "{home.secret("postgres_password")}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={home.port('postgres')}\n"
        f"[pgbouncer]\npool_mode = session\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
    )
    folder.chmod(0o755)
    command = ["pgbouncer", *(["--user=nobody"] if os.geteuid() == 0 else []), "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=folder, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"}) as process:
        try:
            eventually(lambda: not is_free(port))
            yield port
        finally:
            process.kill()


@pytest.mark.external
def test_it_works_through_pgbouncer_in_session_mode(site, tmp_path):
    with pgbouncer(site.home, tmp_path) as port:
        for name in URLS:
            direct = site.env[name].partition("?")[0]
            site.env[name] = direct.replace(site.home.address("postgres"), f"127.0.0.1:{port}")
        migrate_and_use_every_database(site)


@pytest.mark.slow
def test_it_works_with_channel_binding(site):
    for name in URLS:
        site.env[name] += "&channel_binding=require"
    migrate_and_use_every_database(site)
