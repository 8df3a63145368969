"""Breaks the stack. An outage takes a part away for seconds, and a glitch upsets one for a moment."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from sendy_deploy.services import WITH_DATABASE
from tests.support.database_faults import changed_password, drop_connections, read_only, session
from tests.support.provider import Step

LEASE_SECONDS = 12
OUTAGES_AT_ONCE = 2
GLITCHES_AT_ONCE = 2
SPELLS = {"password": changed_password, "read-only": read_only}
BUSY_TABLES = (
    ("intake", "jobs"),
    ("intake", "submissions"),
    ("intake", "outbox"),
    ("intake", "daily_figures"),
    ("intake", "balances"),
    ("billing", "charges"),
    ("billing", "grants"),
)


@dataclass
class Fault:
    part: str
    kind: str
    seconds: float
    target: tuple = ()  # a database, and perhaps a table of it
    start: float = 0
    end: float = 0


def unreliable_steps(seed):
    chooser = random.Random(seed)
    steps = {
        0.975: Step(),
        0.008: Step(rcpt="451 4.3.0 Try later"),
        0.005: Step(data="554 5.6.0 Refused for good"),
        0.0045: Step(hold_seconds=1),
        0.004: Step(rcpt=None),
        0.0035: Step(data=None),
    }
    return lambda: chooser.choices(list(steps.values()), list(steps))[0]


def plan_outages(chooser, processes, count):
    """Each part in turn, in a new order each round."""
    turns = [*((part, None) for part in processes), ("provider", "down"), *(("postgres", spell) for spell in SPELLS)]
    rounds = [turn for _ in range(count // len(turns) + 1) for turn in chooser.sample(turns, len(turns))]
    for part, fixed_kind in rounds[:count]:
        kind = fixed_kind or chooser.choice(("kill", "freeze", "restart"))
        # Long enough, at times, to outlast a lease.
        is_long = part.startswith("dispatcher") or (kind in SPELLS and chooser.random() < 0.25)
        seconds = chooser.uniform(LEASE_SECONDS, LEASE_SECONDS + 4) if is_long else chooser.uniform(0.5, 4)
        yield Fault(part, kind, seconds)


def plan_glitches(chooser, processes, count):
    for _ in range(count):
        seconds = chooser.uniform(0.05, 0.4)
        kinds = (
            Fault(chooser.choice(processes), "stall", seconds),
            Fault("postgres", "dropped connections", 0, (chooser.choice(WITH_DATABASE),)),
            Fault("postgres", "locked table", seconds, chooser.choice(BUSY_TABLES)),
            Fault("provider", "hang-up", 0.05),
        )
        yield chooser.choices(kinds, (5, 2, 2, 1))[0]


class Saboteur:
    """Spreads the faults evenly over a run. They overlap, but never two on one part."""

    def __init__(self, stack, provider, seed, outages, glitches):
        chooser = random.Random(seed)
        processes = sorted(path.stem for path in stack.data.glob("run/*.pid") if path.stem != "mailpit")
        self.inflicted = []
        self._stack = stack
        self._provider = provider
        self._part_locks = {part: threading.Lock() for part in (*processes, "provider")}
        self._tracks = (
            _Track(list(plan_outages(chooser, processes, outages)), ThreadPoolExecutor(OUTAGES_AT_ONCE)),
            _Track(list(plan_glitches(chooser, processes, glitches)), ThreadPoolExecutor(GLITCHES_AT_ONCE)),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for track in self._tracks:
            track.pool.shutdown(cancel_futures=True)

    def keep_up_with(self, progress):
        """Starts the faults that are due once this share of the run is done. True when all have healed."""
        for track in self._tracks:
            due = track.plan[len(track.started) : int(progress * len(track.plan))]
            track.started += [track.pool.submit(self._inflict, fault) for fault in due]
        healed = [future.result() for track in self._tracks for future in track.started if future.done()]
        return len(healed) == sum(len(track.plan) for track in self._tracks)

    def _inflict(self, fault):
        with self._part_locks[fault.part]:
            fault.start = time.time()
            _inflict(self._stack, self._provider, fault)
            fault.end = time.time()
        self.inflicted.append(fault)


class _Track:
    def __init__(self, plan, pool):
        self.plan = plan
        self.pool = pool
        self.started = []


def _inflict(stack, provider, fault):
    match fault.kind:
        case "down" | "hang-up":
            provider.up = False
            time.sleep(fault.seconds)
            provider.up = True
        case "password" | "read-only":
            with SPELLS[fault.kind](stack):
                time.sleep(fault.seconds)
        case "freeze" | "stall":
            with stack.frozen(fault.part):
                time.sleep(fault.seconds)
        case "dropped connections":
            with session(stack) as operator:
                drop_connections(operator, fault.target)
        case "locked table":
            database, table = fault.target
            # Others queue behind a lock that is only asked for, too, so it need not wait out a frozen replica.
            with session(stack, database) as operator, suppress(psycopg.errors.LockNotAvailable):
                operator.execute("SET lock_timeout = '500ms'")
                operator.execute(f"BEGIN; LOCK {table}; SELECT pg_sleep({fault.seconds}); COMMIT")
        case "kill":
            stack.end(fault.part, signal.SIGKILL)
        case "restart":
            # For Postgres, SIGINT is the orderly restart: SIGTERM waits for every client to leave.
            stack.end(fault.part, signal.SIGINT if fault.part == "postgres" else signal.SIGTERM)
