"""Breaks the stack. An outage takes a part away for seconds, and a glitch upsets one for a moment."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from sendy_deploy.services import WITH_DATABASE
from tests.support.database_faults import changed_password, drop_connections, read_only, session
from tests.support.provider import Step
from tests.support.silence import silence

LEASE_SECONDS = 12
OUTAGES_AT_ONCE = 2
GLITCHES_AT_ONCE = 2
LONG_FREEZE_SECONDS = 33  # longer than every deadline of a Kafka consumer
KAFKA_READERS = ("billing", "webhooks", "dispatcher", "console")
SILENCE_SECONDS = 5  # until the next fault. The connections never recover.
SILENCING = ("kill", "freeze", "long freeze", "silence")
INTAKES = ("intake", "intake-2")
# Who calls whom.
LINKS = (
    ("envoy", INTAKES),
    ("smtp-edge", INTAKES),
    ("dispatcher-2", INTAKES),
    ("intake", ("postgres",)),
    ("intake-2", ("kafka",)),
    ("billing", ("postgres", "kafka")),
    ("webhooks", ("postgres", "kafka")),
)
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
    target: tuple = ()  # a database, and perhaps a table of it; or the parts that are hit
    start: float = 0
    end: float = 0

    @property
    def silences_a_dispatcher(self):
        is_aimed_at_one = self.part.startswith("dispatcher") and self.kind in SILENCING
        return is_aimed_at_one or "dispatcher" in self.target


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


def plan_long_freezes(chooser, processes, count):
    """The first is of all that read Kafka, at once. The others are of any one service."""
    services = [part for part in processes if part not in ("postgres", "kafka", "envoy")]
    parts = [*KAFKA_READERS, *chooser.choices(services, k=count)][:count]
    return [Fault(part, "long freeze", LONG_FREEZE_SECONDS) for part in parts]


def plan_silences(chooser, count):
    rounds = [link for _ in range(count // len(LINKS) + 1) for link in chooser.sample(LINKS, len(LINKS))]
    return [Fault(part, "silence", SILENCE_SECONDS, peers) for part, peers in rounds[:count]]


class Saboteur:
    """Spreads the faults evenly over a run. They overlap, but never two on one part."""

    def __init__(self, stack, provider, plan):
        chooser = random.Random(plan.seed)
        processes = sorted(path.stem for path in stack.data.glob("run/*.pid") if path.stem != "mailpit")
        self.inflicted = []
        self._stack = stack
        self._provider = provider
        self._tracks = (
            _Track(list(plan_outages(chooser, processes, plan.outages)), OUTAGES_AT_ONCE),
            _Track(list(plan_glitches(chooser, processes, plan.glitches)), GLITCHES_AT_ONCE),
            _Track(plan_long_freezes(chooser, processes, plan.long_freezes), len(KAFKA_READERS), len(KAFKA_READERS)),
            _Track(plan_silences(chooser, plan.silences), 1),
        )
        self._pool = ThreadPoolExecutor(sum(track.at_once for track in self._tracks))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pool.shutdown()

    def keep_up_with(self, progress):
        """Starts the faults that are due once this share of the run is done. True when all have healed."""
        for track in self._tracks:
            for future in [each for each in track.running if each.done()]:
                future.result()
                self.inflicted.append(track.running.pop(future))
        for track in reversed(self._tracks):  # the longest first
            for fault in track.due(progress):
                busy = {each.part for other in self._tracks for each in other.running.values()}
                if fault.part not in busy and len(track.running) < track.at_once:
                    fault.start = time.time()
                    track.running[self._pool.submit(self._inflict, fault)] = fault
        return len(self.inflicted) == sum(len(track.plan) for track in self._tracks)

    def _inflict(self, fault):
        _inflict(self._stack, self._provider, fault)
        fault.end = time.time()


class _Track:
    def __init__(self, plan, at_once, due_at_start=0):
        self.plan = plan
        self.at_once = at_once
        self.running = {}  # by future
        self._due_at_start = due_at_start

    def due(self, progress):
        return [each for each in self.plan[: max(self._due_at_start, int(progress * len(self.plan)))] if not each.start]


def _inflict(stack, provider, fault):
    match fault.kind:
        case "down" | "hang-up":
            provider.up = False
            time.sleep(fault.seconds)
            provider.up = True
        case "password" | "read-only":
            with SPELLS[fault.kind](stack):
                time.sleep(fault.seconds)
        case "freeze" | "long freeze" | "stall":
            with stack.frozen(fault.part):
                time.sleep(fault.seconds)
        case "silence":
            silence(stack.pid(fault.part), [stack.port(peer) for peer in fault.target])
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
