"""Breaks one host at a time, and waits until the cluster is whole again."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

from chaos.faults import Fault

# All but a switchover outlast the longest gap allowed, so that Sendy has to go round them.
SECONDS = {"death": 32, "partition": 32, "partition from its peers": 32, "freeze": 40, "switchover": 0}
# The host is chosen by what its Postgres is. Losing the primary's is the hardest, so it has half the turns.
ROLES = ("leader", "sync_standby", "leader", "replica")
CALM_SECONDS = 4


def plan_faults(chooser, count):
    """Each kind in turn, in a new order each round. A kind meets each role in turn."""
    roles = {kind: itertools.islice(itertools.cycle(ROLES), start, None) for start, kind in enumerate(SECONDS)}
    kinds = [kind for _ in range(count // len(SECONDS) + 1) for kind in chooser.sample(list(SECONDS), len(SECONDS))]
    for kind in kinds[:count]:
        yield Fault("leader" if kind == "switchover" else next(roles[kind]), kind, SECONDS[kind])


class HostSaboteur:
    def __init__(self, cluster, plan):
        self.inflicted = []
        self._cluster = cluster
        self._waiting = list(plan_faults(random.Random(plan.seed), plan.host_faults))
        self._pool = ThreadPoolExecutor(1)  # a host's processes end with the thread that booted it
        self._running = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._running:
            self._running.exception()

    def keep_up_with(self, _progress):
        """Starts the next fault once the last has healed. True when all have."""
        if self._running and self._running.done():
            self.inflicted.append(self._running.result())
            self._running = None
        if self._waiting and not self._running:
            self._running = self._pool.submit(self._inflict, self._waiting.pop(0))
        return not self._running

    def _inflict(self, fault):
        time.sleep(CALM_SECONDS)
        cluster, roles = self._cluster, self._cluster.roles()
        host = roles[fault.part]
        fault.start = time.time()
        if fault.kind == "switchover":
            change = {"leader": host.name, "candidate": roles["sync_standby"].name}
            cluster.patroni(host, "POST", "/switchover", json=change).raise_for_status()
        else:
            fault.target = tuple(host.parts)
            breaking = {
                "death": host.dead,
                "partition": host.cut_off,
                "partition from its peers": lambda: host.parted_from([each for each in cluster.hosts if each != host]),
                "freeze": host.frozen,
            }
            with breaking[fault.kind]():
                time.sleep(fault.seconds)
        cluster.wait_until_whole()
        fault.end = time.time()
        return fault
