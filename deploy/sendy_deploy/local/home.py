"""The stack's folder: its secrets, ports, logs and data, kept from one start to the next."""

import fcntl
import json
import random
import secrets
import socket
import sys
from pathlib import Path

from sendy_deploy.local import StartError

HOST = "127.0.0.1"
USUAL_PORTS = {
    "api": 8080,
    "admin": 8081,
    "envoy-console": 8082,
    "inbox": 8025,
    "smtp": 2525,
    "smtps": 2465,
    "bounce": 2526,
    "kafka": 9092,
}
# Below the range from which Linux numbers outgoing connections, one of which could otherwise take a
# part's port while the part restarts.
_FREE_PORTS = range(10_000, 32_000)
_held_ports: list[socket.socket] = []


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port(preferred: int = 0) -> int:
    """Keeps the port from other callers, in any process, though a server can still listen on it."""
    while True:
        port, holder = preferred or random.SystemRandom().choice(_FREE_PORTS), socket.socket()
        # A port of ours from the last run may still be winding down its connections.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(preferred))
        preferred = 0
        try:
            holder.bind((HOST, port))
        except OSError:
            holder.close()
            continue
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        if sys.platform == "linux":  # elsewhere it would keep the server out too
            _held_ports.append(holder)
        return port


class Home:
    def __init__(self, path: Path, *, free_ports: bool) -> None:
        self.path = path.absolute()
        self._free_ports = free_ports
        for folder in ("run", "log", "config"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        self._lock = (self.path / "run/lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(
                f"Another `sendy dev` or `sendy up` is using {self.path}. Stop it, or pass --data."
            ) from None
        self.env_file.unlink(missing_ok=True)
        self._state_file = self.path / "config/state.json"
        self._state: dict[str, str] = json.loads(self._state_file.read_text()) if self._state_file.exists() else {}
        self._ports: dict[str, int] = {}

    @property
    def env_file(self) -> Path:
        return self.path / "env"

    def recall(self, name: str) -> str | None:
        return self._state.get(name)

    def remember(self, name: str, value: str) -> str:
        self._state[name] = value
        write_private(self._state_file, json.dumps(self._state, indent=2))
        return value

    def secret(self, name: str, size_bytes: int = 32) -> str:
        return self.recall(name) or self.remember(name, secrets.token_hex(size_bytes))

    def port(self, name: str) -> int:
        if name not in self._ports:
            self._ports[name] = self._choose_port(name)
        return self._ports[name]

    def address(self, name: str) -> str:
        return f"{HOST}:{self.port(name)}"

    def _choose_port(self, name: str) -> int:
        if name in USUAL_PORTS and not self._free_ports:
            if not is_free(USUAL_PORTS[name]):
                raise StartError(f"Port {USUAL_PORTS[name]} ({name}) is in use. Free it, or pass --free-ports.")
            return USUAL_PORTS[name]
        return int(self.remember(f"port.{name}", str(free_port(int(self.recall(f"port.{name}") or 0)))))


def write_private(path: Path, text: str) -> None:
    """All at once, so that a reader never sees half of it."""
    draft = path.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text(text)
    draft.replace(path)
