"""Runs the parts of the stack as child processes, and restarts any that dies."""

import asyncio
import ctypes
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sendy_deploy.local import StartError
from sendy_deploy.local.home import HOST

START_SECONDS = 120
STOP_SECONDS = 30
RESTART_SECONDS = 0.5
MAX_LOG_BYTES = 20 * 1024 * 1024
OLD_LOGS = 3

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@dataclass
class Part:
    name: str
    command: Sequence[str | Path]
    port: int  # it is ready once this takes connections
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    stop_signal: int = signal.SIGTERM
    spawn_options: dict[str, Any] = field(default_factory=dict)
    host: str = HOST


class Supervisor:
    def __init__(self, folder: Path, stop_seconds: float = STOP_SECONDS) -> None:
        self._folder = folder
        self._stop_seconds = stop_seconds
        self._running: dict[str, tuple[Part, asyncio.subprocess.Process]] = {}
        self._keepers: list[asyncio.Task[None]] = []

    async def run_to_end(self, part: Part) -> None:
        """For a step that prepares a part, and shares its log."""
        process = await self._spawn(part)
        await process.wait()
        await self._stop_part(part.name)
        if process.returncode:
            raise self._failure(part, "could not be set up")

    async def start(self, part: Part) -> None:
        process = await self._spawn(part)
        deadline = asyncio.get_running_loop().time() + START_SECONDS
        while not await _accepts(part.host, part.port):
            if process.returncode is not None or asyncio.get_running_loop().time() > deadline:
                raise self._failure(part, "did not start")
            await asyncio.sleep(0.1)
        self._keepers.append(asyncio.create_task(self._keep_alive(part, process)))

    async def stop(self, *order: Sequence[str]) -> None:
        """Stops the parts named, a group at a time, and then all the others."""
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        for group in (*order, None):
            names = [name for name in self._running if group is None or name.rstrip("-0123456789") in group]
            await asyncio.gather(*map(self._stop_part, names))

    async def rotate_logs(self) -> None:
        for log in self._folder.glob("log/*.log"):
            with suppress(OSError):  # a full disk must not stop the stack
                if log.stat().st_size > MAX_LOG_BYTES:
                    await asyncio.to_thread(_rotate, log)

    def kill(self) -> None:
        for _, process in self._running.values():
            _kill_group(process)

    async def _spawn(self, part: Part) -> asyncio.subprocess.Process:
        def die_with_us() -> None:
            if _prctl:
                _prctl(_PR_SET_PDEATHSIG, part.stop_signal)

        with self._log(part).open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *part.command,
                env=part.environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,  # Ctrl-C reaches only us, and we stop the parts in order
                preexec_fn=die_with_us,
                **part.spawn_options,
            )
        self._running[part.name] = (part, process)
        self._pid_file(part.name).write_text(f"{process.pid}\n")
        return process

    async def _keep_alive(self, part: Part, process: asyncio.subprocess.Process) -> None:
        while True:
            code = await process.wait()
            print(
                f"{part.name} ended with status {code}, and is being restarted. See {self._log(part)}",
                flush=True,
            )
            await asyncio.sleep(RESTART_SECONDS)
            process = await self._spawn(part)

    async def _stop_part(self, name: str) -> None:
        part, process = self._running[name]
        with suppress(ProcessLookupError, TimeoutError):
            process.send_signal(part.stop_signal)
            process.send_signal(signal.SIGCONT)
            await asyncio.wait_for(process.wait(), self._stop_seconds)
        _kill_group(process)
        await process.wait()
        del self._running[name]
        self._pid_file(name).unlink(missing_ok=True)

    def _log(self, part: Part) -> Path:
        return self._folder / "log" / f"{part.name}.log"

    def _pid_file(self, name: str) -> Path:
        return self._folder / "run" / f"{name}.pid"

    def _failure(self, part: Part, what: str) -> StartError:
        tail = "\n".join(self._log(part).read_text(errors="replace").splitlines()[-12:])
        return StartError(f"{part.name} {what}. The end of {self._log(part)}:\n{tail}")


def _rotate(log: Path) -> None:
    """By copying, since the part keeps the file open. It appends, so it goes on at the new end."""
    for number in range(OLD_LOGS - 1, 0, -1):
        with suppress(FileNotFoundError):
            os.replace(f"{log}.{number}", f"{log}.{number + 1}")
    shutil.copyfile(log, f"{log}.1")
    os.truncate(log, 0)


def _kill_group(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


async def _accepts(host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(host, port)
    except OSError:
        return False
    writer.close()
    return True
