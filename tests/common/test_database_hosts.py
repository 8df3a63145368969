"""A database that is on another host: its connections can go silent, and it may be a standby."""

import asyncio
import socket
from contextlib import nullcontext

import pytest
from pydantic import SecretStr

from sendy_common.db.database import Database
from sendy_common.errors import SendyError
from sendy_deploy.local.home import Home
from sendy_deploy.local.postgres import start_postgres
from sendy_deploy.local.supervisor import Supervisor
from tests.support.checkout import run
from tests.support.silence import deafen

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_a_connection_that_goes_silent_in_a_large_reply_loses_its_locks_within_15_seconds(postgres):
    url, lines = postgres.new_database(), asyncio.Queue()

    async def read_with_a_lock(db):
        async with db.transaction(deadline_seconds=60) as tx:
            await tx.execute("SELECT pg_advisory_xact_lock(1)")
            lines.put_nowait(line := socket.fromfd(tx.driver.fileno(), socket.AF_INET, socket.SOCK_STREAM))
            deafen(line)
            await tx.fetch("SELECT repeat('x', 1000000) FROM generate_series(1, 50)")

    # The silent end never gives up, as if its host had died.
    async with Database(SecretStr(url + "&keepalives=0")) as silent, Database(SecretStr(url)) as other:
        reading = asyncio.create_task(read_with_a_lock(silent))
        with await lines.get() as line:
            async with other.transaction(deadline_seconds=15) as tx:
                await tx.execute("SELECT pg_advisory_xact_lock(1)")
            assert not reading.done()
            line.shutdown(socket.SHUT_RDWR)
        with pytest.raises(SendyError, match="not answering"):
            await reading


async def test_a_silent_host_in_the_url_delays_no_connection(postgres):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = postgres.new_database().replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
        async with Database(SecretStr(f"{url}&connect_timeout=60")) as db:
            assert await db.fetchval("SELECT 1") == 1


async def test_a_url_with_a_standby_first_finds_the_primary(postgres, tmp_path):
    url, standby, supervisor = postgres.new_database(), Home(tmp_path, free_ports=True), Supervisor(tmp_path)
    standby.remember("postgres_password", postgres.home.secret("postgres_password"))
    copying = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", f"--pgdata={tmp_path}/postgres"]
    run(postgres.programs.postgres_bin / "pg_basebackup", f"--dbname={url}", *copying)
    try:
        await start_postgres(standby, supervisor, postgres.programs.postgres_bin)
        async with Database(SecretStr(url.replace("@", f"@{standby.address('postgres')},"))) as db:
            await db.execute("CREATE TABLE written ()")
            assert await db.send_path.fetchval("SELECT inet_server_port()") == postgres.home.port("postgres")
    finally:
        await supervisor.stop()


@pytest.mark.parametrize("in_a_transaction", [False, True])
async def test_a_commit_that_no_standby_has_stays_unseen_though_its_caller_gives_up(postgres, in_a_transaction):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

    async def write():
        async with db.transaction() if in_a_transaction else nullcontext(db) as queries:
            await queries.execute("INSERT INTO written DEFAULT VALUES")

    async def await_standby(change, name):
        await db.execute(f"ALTER SYSTEM {change}")
        await db.execute("SELECT pg_reload_conf()")
        while await db.fetchval("SHOW synchronous_standby_names") != name:
            await asyncio.sleep(0.05)
        await asyncio.sleep(0.5)  # the checkpointer, which tells the sessions, reloads on its own

    async with Database(SecretStr(postgres.new_database() + "&synchronous_commit=on")) as db, asyncio.timeout(30):
        await db.execute("CREATE TABLE written ()")
        try:
            await await_standby("SET synchronous_standby_names = absent", "absent")
            writing = asyncio.create_task(write())
            while not await db.fetchval(waiting):
                await asyncio.sleep(0.05)
            writing.cancel()
            await asyncio.wait([writing])
            assert await db.fetchval("SELECT count(*) FROM written") == 0
        finally:
            await await_standby("RESET synchronous_standby_names", "")
