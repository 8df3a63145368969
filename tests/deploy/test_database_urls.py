"""Postgres as hosts offer it: behind a pooler, or with a URL that insists on channel binding."""

import asyncio
import os
import ssl
import subprocess
from contextlib import contextmanager

import pytest
from pydantic import SecretStr

from sendy_cli.audit import run_audit
from sendy_common.db.database import Database
from sendy_common.errors import SendyError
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
    site.servers.forget_events()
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


@pytest.mark.external
@pytest.mark.anyio
async def test_two_busy_replicas_share_the_20_connections_of_pgbouncers_default_pool(site, tmp_path):
    async def keep_busy(pool, seconds):
        until = asyncio.get_running_loop().time() + seconds
        while asyncio.get_running_loop().time() < until:
            await pool.execute("SELECT pg_sleep(0.2)")

    with pgbouncer(site.home, tmp_path) as port:
        url = SecretStr(site.env[URLS[0]].partition("?")[0].replace(site.home.address("postgres"), f"127.0.0.1:{port}"))
        async with Database(url) as first, Database(url) as second:
            pools = [first, first.send_path, second, second.send_path]
            await asyncio.gather(*(pool.execute("SELECT 1") for pool in pools))  # as a replica does when it starts
            # For longer than a connection is waited for. Together they would like 28.
            await asyncio.gather(*(keep_busy(pool, 7) for pool in pools for _ in range(12)))
            assert (
                await first.fetchval("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") == 20
            )


@pytest.mark.slow
@pytest.mark.anyio
async def test_sslrootcert_system_trusts_the_machines_roots_and_no_others(site, monkeypatch):
    url = SecretStr(site.env[URLS[0]].partition("?")[0] + "?sslrootcert=system")
    async with Database(url) as db:
        with pytest.raises(SendyError):
            await db.execute("SELECT 1")

    paths = ssl.get_default_verify_paths()._replace(cafile=str(site.servers.cert))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    async with Database(url) as db:
        assert await db.fetchval("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")


@pytest.mark.slow
def test_it_works_with_channel_binding(site):
    for name in URLS:
        site.env[name] += "&channel_binding=require"
    migrate_and_use_every_database(site)
