"""`sendy up`: the local stack with the data folder's settings, public listeners and no inbox."""

import asyncio
import json
import os
import pwd
import time

from sendy_common.runtime import open_files
from sendy_common.runtime.settings import refuse
from sendy_deploy.local.home import Home, write_private
from sendy_deploy.local.programs import Programs, cache_folder, find_programs
from sendy_deploy.local.stack import Stack, Tuning, wiring
from sendy_deploy.machine import user
from sendy_deploy.machine.folder import Folder, admin_url, public_url
from sendy_deploy.machine.validation import DATABASE_URLS, problems_of
from sendy_deploy.services import SERVICES

ROTATE_SECONDS = 10
TUNING = Tuning(
    postgres={"shared_buffers": "256MB", "max_wal_size": "2GB"},
    # With one broker there is no other copy, so an event must be on the disk before the outbox lets go of it.
    kafka={"log.flush.interval.messages": 1},
    kafka_heap=("-Xms128m", "-Xmx256m"),
    stop_seconds=150,  # for the dispatcher to finish a slow provider's sends
)


def fetch_programs(settings: dict[str, str]) -> Programs:
    postgres = [] if DATABASE_URLS[0] in settings else ["postgres_bin"]
    return find_programs("envoy", *postgres, *([] if "SENDY_KAFKA" in settings else ["kafka_jars"]))


def stack_of(folder: Folder, home: Home, settings: dict[str, str]) -> Stack:
    """Sendy's settings come from the folder alone, so that it runs the same from a shell as under systemd."""
    wired = wiring(home)
    write_private(folder.wiring_file, json.dumps(wired, indent=2))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SENDY_")}
    return Stack(home, fetch_programs(settings), inherited | wired | settings, TUNING)


def up(folder: Folder, *, servers_only: bool, fetch_only: bool) -> None:
    settings = folder.settings()
    if fetch_only:
        fetch_programs(settings)
        return
    if os.geteuid() == 0:
        owner = pwd.getpwuid(folder.path.stat().st_uid)
        user.require_able(owner, folder.path)
        fetch_programs(settings)
        os.environ["SENDY_CACHE"] = str(cache_folder())
        os.chdir("/")
        user.start_again_as(owner, "up", f"--data={folder.path}", *(["--servers-only"] if servers_only else []))
    if problems := problems_of(settings):
        refuse(*problems)
    os.umask(0o077)
    os.chdir(folder.path)
    open_files.raise_limit()
    home = Home(folder.path, free_ports=True)
    stack = stack_of(folder, home, settings)
    targets = [{"targets": [home.address(f"{name}-metrics")], "labels": {"service": name}} for name in SERVICES]
    write_private(folder.path / "config/prometheus-targets.json", json.dumps(targets, indent=2))

    async def serve() -> None:
        started = time.monotonic()
        if servers_only:
            await stack.start_servers(migrate=False)
            print("Only Postgres and Kafka are running.", flush=True)
        else:
            await stack.start_servers()
            await stack.start_services()
            print(_ready(folder, settings, time.monotonic() - started), flush=True)
        while True:
            await stack.supervisor.rotate_logs()
            await asyncio.sleep(ROTATE_SECONDS)

    asyncio.run(stack.run(serve()))


def _ready(folder: Folder, settings: dict[str, str], seconds: float) -> str:
    return f"""Sendy is ready ({seconds:.0f} s).
  API        {settings["SENDY_PUBLIC_URL"]}
  SMTP       {settings["SENDY_SMTP_LISTEN"]} (STARTTLS), {settings["SENDY_SMTPS_LISTEN"]} (TLS)
  Console    {public_url(settings, "SENDY_ENVOY_CONSOLE_LISTEN")}
  Operator   {admin_url(settings)}/console
  Logs       {folder.path / "log"}"""
