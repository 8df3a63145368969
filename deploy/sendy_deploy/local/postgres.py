"""The local stack's Postgres: one server, with a database for each service."""

import asyncio
import os
import pwd
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psycopg

from sendy_deploy.local.home import HOST, Home
from sendy_deploy.local.supervisor import START_SECONDS, Part, Supervisor
from sendy_deploy.services import WITH_DATABASE

SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": 200,
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
    # The queue's indexes fill with dead rows within seconds of heavy sending.
    "autovacuum_naptime": "15s",
}


def database_url(home: Home, database: str) -> str:
    return (
        f"postgresql://sendy:{home.secret('postgres_password')}@{home.address('postgres')}/{database}?sslmode=disable"
    )


async def start_postgres(home: Home, supervisor: Supervisor, binaries: Path, overrides: Mapping[str, str] = {}) -> None:
    data = home.path / "postgres"
    if not data.exists():
        await _initialise(home, supervisor, binaries, data)
    path, options = _reach(data)
    flags = [f"--{name}={value}" for name, value in {**SETTINGS, **overrides}.items()]
    port = home.port("postgres")
    command: list[str | Path] = [binaries / "postgres", "-D", path, "-p", str(port), *flags]
    await supervisor.start(Part("postgres", command, port, stop_signal=signal.SIGINT, spawn_options=options))
    await _create_databases(home)


async def _initialise(home: Home, supervisor: Supervisor, binaries: Path, data: Path) -> None:
    draft = data.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(0o700)
    path, options = _reach(draft)
    password = draft / "password"
    password.write_text(home.secret("postgres_password"))
    password.chmod(0o644)
    flags = [
        "--username=sendy",
        f"--pwfile={path}/password",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--locale=C",
    ]
    await supervisor.run_to_end(
        Part("postgres", [binaries / "initdb", *flags, f"{path}/data"], 0, spawn_options=options)
    )
    (draft / "data").rename(data)
    shutil.rmtree(draft)


def _reach(folder: Path) -> tuple[str, dict[str, Any]]:
    """The path by which Postgres is to reach a folder, and how to start it.

    It refuses to run as root, so root runs it as `nobody`. That user may not be let through the folders
    above (root's home, say), so it is handed the folder already open.
    """
    if os.geteuid() != 0:
        return str(folder), {}
    user = pwd.getpwnam("nobody")
    if folder.stat().st_uid != user.pw_uid:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, user.pw_uid, user.pw_gid)
    handle = os.open(folder, os.O_RDONLY)
    options = {
        "user": user.pw_uid,
        "group": user.pw_gid,
        "extra_groups": [],
        "pass_fds": [handle],
        "cwd": "/",
    }
    return f"/proc/self/fd/{handle}", options


async def _create_databases(home: Home) -> None:
    async with asyncio.timeout(START_SECONDS):
        while True:
            try:
                connection = await psycopg.AsyncConnection.connect(database_url(home, "postgres"), autocommit=True)
                break
            except psycopg.OperationalError:  # it is still recovering
                await asyncio.sleep(0.1)
    try:
        present = {name async for (name,) in await connection.execute("SELECT datname FROM pg_database")}
        for name in WITH_DATABASE:
            if name not in present:
                await connection.execute(f"CREATE DATABASE {name}")
    finally:
        await connection.close()
