"""One host: its own network and processes, and an init that restarts whatever ends."""

import os
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from chaos.cluster.network import SWITCH, address, ip, mac, neighbour
from tests.support.waiting import eventually

# Everything in it dies with `unshare`, and that with the run.
NAMESPACES = ("setpriv", "--pdeathsig=KILL", "unshare", "--net", "--pid", "--mount-proc", "--kill-child")


class Host:
    def __init__(self, number, peers, folder, environment):
        self.number = number
        self.name = f"host{number}"
        self.address = address(number)
        self.folder = folder / self.name
        self.parts = {}  # the command of each that has been started
        self._peers = peers
        self._environment = environment
        self._init = None
        self.folder.mkdir()

    def boot(self):
        self._init = subprocess.Popen(
            [*NAMESPACES, "bash"], stdin=subprocess.PIPE, text=True, cwd=self.folder, env=self._environment
        )
        eventually(lambda: _descendants(self._init.pid))
        cable = f"link add {self.name} type veth peer name eth0 address {mac(self.number)} netns {self._init.pid}"
        ip(cable, f"link set {self.name} master switch up")
        self._ip("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up")
        self._ip(*(neighbour(each, "eth0") for each in (SWITCH, *self._peers)))
        for name, command in self.parts.items():
            self.start(name, command)

    def start(self, name, command):
        self.parts[name] = command
        line = shlex.join(map(str, command))
        print(f"while :; do {line}; sleep 1; done < /dev/null &>> {name}.log &", file=self._init.stdin, flush=True)

    def power_off(self):
        """The cable goes first, so that no peer hears its connections close."""
        if self._init.poll() is None:
            ip(f"link delete {self.name}")
            processes = _descendants(self._init.pid)
            self._init.kill()
            self._init.communicate()
            eventually(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in processes))

    @contextmanager
    def dead(self):
        self.power_off()
        yield
        self.boot()

    @contextmanager
    def frozen(self):
        """Its kernel still takes connections and acknowledges packets, so no timeout of TCP's helps."""
        self._signal_all(signal.SIGSTOP)
        yield
        self._signal_all(signal.SIGCONT)

    @contextmanager
    def cut_off(self):
        ip(f"link set {self.name} nomaster")
        yield
        ip(f"link set {self.name} master switch")

    @contextmanager
    def parted_from(self, others):
        """The clients and the provider still reach both sides."""

        def set_reachable(reachable):
            for other in others:
                self._ip(neighbour(other.number, "eth0", reachable=reachable))
                other._ip(neighbour(self.number, "eth0", reachable=reachable))

        set_reachable(False)
        yield
        set_reachable(True)

    def _ip(self, *commands):
        ip(*commands, inside=self._init.pid)

    def _signal_all(self, number):
        for pid in _descendants(self._init.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def _descendants(pid):
    children = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # it has ended meanwhile
            children += map(int, file.read_text().split())
    return [each for child in children for each in (child, *_descendants(child))]
