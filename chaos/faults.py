"""Kills, freezes and restarts parts of the stack, works on its database, and makes the provider misbehave."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.support.database_faults import changed_password, read_only
from tests.support.provider import Step
from tests.support.waiting import eventually

LEASE_SECONDS = 12
AT_ONCE = 2
SPELLS = {"password": changed_password, "read-only": read_only}


@dataclass
class Fault:
    part: str
    kind: str
    start: float
    end: float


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


def inflict(stack, provider, seed, count, gap_seconds):
    """Up to two faults overlap. Returns once all have healed."""
    chooser = random.Random(seed)
    parts = [*sorted(path.stem for path in stack.data.glob("run/*.pid") if path.stem != "mailpit"), "provider"]
    turns = [*((part, "down" if part == "provider" else None) for part in parts), *(("postgres", s) for s in SPELLS)]
    # Each in turn, in a new order each round.
    plan = [turn for _ in range(count // len(turns) + 1) for turn in chooser.sample(turns, len(turns))][:count]
    running = []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for part, fixed_kind in plan:
            kind = fixed_kind or chooser.choice(("kill", "freeze", "restart"))
            # Long enough, at times, to outlast a lease.
            longest = LEASE_SECONDS + 4 if part.startswith("dispatcher") or kind in SPELLS else 4
            seconds = chooser.uniform(0.5, longest)
            eventually(lambda part=part: _may_start(part, running), seconds=600)
            running.append((part, pool.submit(_inflict_one, stack, provider, part, kind, seconds)))
            time.sleep(chooser.uniform(0, 2 * gap_seconds))
    return [future.result() for _, future in running]


def _may_start(part, running):
    busy = [name for name, future in running if not future.done()]
    return part not in busy and len(busy) < AT_ONCE


def _inflict_one(stack, provider, part, kind, seconds):
    start = time.time()
    if kind == "down":
        provider.up = False
        time.sleep(seconds)
        provider.up = True
    elif kind in SPELLS:
        with SPELLS[kind](stack):
            time.sleep(seconds)
    elif kind == "freeze":
        with stack.frozen(part):
            time.sleep(seconds)
    else:
        # For Postgres, SIGINT is the orderly restart: SIGTERM waits for every client to leave.
        orderly = signal.SIGINT if part == "postgres" else signal.SIGTERM
        stack.end(part, signal.SIGKILL if kind == "kill" else orderly)
    return Fault(part, kind, start, time.time())
