"""One run: load, faults, healing and draining."""

import itertools
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import httpx

from chaos import faults
from chaos.abuser import Abuser
from chaos.banker import Banker
from chaos.clerk import Clerk
from chaos.clients import GIVE_UP_SECONDS, Client, prepare
from chaos.cluster import site
from chaos.cluster.faults import HostSaboteur
from tests.support.account import ok
from tests.support.provider import Provider, Step
from tests.support.stack import Stack
from tests.support.waiting import eventually
from tests.support.webhook_receiver import Receiver

CLIENTS = 12
DRAIN_SECONDS = 600
TICK_SECONDS = 0.2
# Clients wait while more are due, or a fast run would send much of its mail after the last fault.
MAX_DUE_JOBS = 8000


@dataclass
class Plan:
    seed: int = 1
    jobs: int = 100_000
    jobs_per_second: int = 250  # at most
    outages: int = 200
    glitches: int = 200
    abuse_scale: float = 0.03
    abuse_pause_seconds: float = 1
    long_freezes: int = 10
    silences: int = 21
    host_faults: int = 0  # if any, the run is on a cluster and has no other faults


@dataclass
class Run:
    plan: Plan
    stack: Stack
    provider: Provider
    accounts: list
    submissions: list
    faults: list
    abuser: Abuser
    clerk: Clerk
    banker: Banker
    endpoint: Receiver  # of the first account
    seconds: dict  # by phase
    credits: int = 10_000_000


@contextmanager
def chaos_run(data, plan, report=lambda line: None):
    """Gives the finished run, with its stack still up. Load goes on until the faults and the jobs are both done."""
    settings = {"lease_seconds": faults.LEASE_SECONDS, "retry_base_seconds": 0.1, "max_attempts": 30}
    here, start = (site.prepare(), site.Cluster) if plan.host_faults else ("127.0.0.1", partial(Stack, replicas=2))
    settings |= {"reconcile_seconds": 5, "webhook_allow_networks": f"{here}/32", "webhook_retry_scale": 0.01}
    with (
        Provider(host=here) as provider,
        Receiver(host=here) as endpoint,
        start(data, providers=provider.url, **settings) as stack,
    ):
        provider.default_step = faults.unreliable_steps(plan.seed)
        accounts = [stack.new_account(Run.credits) for _ in range(3)]
        for account in accounts:
            prepare(account)
        ok(accounts[0].api.post("/webhooks", json={"url": endpoint.url, "events": ["job.accepted", "job.failed"]}))
        room, rate = threading.Event(), plan.jobs_per_second / CLIENTS
        clients = [Client(accounts[n % 3], f"c{n}", plan.seed, rate, room) for n in range(CLIENTS)]
        abusive, penniless = stack.new_account(Run.credits), stack.new_account(0)
        abuser = Abuser(abusive, penniless, provider, plan.abuse_scale, plan.abuse_pause_seconds)
        clerk = Clerk(stack, heir=stack.new_account(0))
        banker = Banker(stack, accounts, plan.seed)
        senders, started = [*clients, abuser, clerk, banker], time.monotonic()
        room.set()
        for sender in senders:
            sender.start()
        try:
            with HostSaboteur(stack, plan) if plan.host_faults else faults.Saboteur(stack, provider, plan) as saboteur:
                _steer(stack, plan, clients, saboteur, room, report)
        finally:
            for sender in senders:
                sender.stopping.set()
        for sender in senders:
            sender.join()
            if sender.failure:
                raise sender.failure
        provider.default_step, stopped = Step, time.monotonic()
        with suppress(AssertionError):  # the verdict names whatever is stuck
            eventually(lambda: _drained(stack, abuser), seconds=DRAIN_SECONDS, every=0.5)
        submissions = [each for client in clients for each in client.submissions]
        seconds = {"load": stopped - started, "drain": time.monotonic() - stopped}
        everyone = [*accounts, abusive]
        yield Run(
            plan, stack, provider, everyone, submissions, saboteur.inflicted, abuser, clerk, banker, endpoint, seconds
        )


def _steer(stack, plan, clients, saboteur, room, report):
    """Keeps the faults in step with the jobs, and the jobs in step with the queue, until both are done."""
    started = moved_at = time.monotonic()
    jobs = 0
    for tick in itertools.count(1):
        before, jobs = jobs, sum(client.jobs for client in clients)
        moved_at = time.monotonic() if jobs > before else moved_at
        assert time.monotonic() - moved_at < GIVE_UP_SECONDS, "No job is being taken or sent"
        if saboteur.keep_up_with(jobs / plan.jobs) and jobs >= plan.jobs:
            return
        if any(client.failure for client in clients):
            return
        if tick % 10 == 0:
            with suppress(httpx.TransportError, AssertionError):
                due = ok(stack.admin.get("/queue", timeout=1))["due"]
                (room.set if due < MAX_DUE_JOBS else room.clear)()
        if tick % 100 == 0:
            waits = (each.answered - each.began for client in clients for each in client.submissions[-20:])
            progress = (
                f"{jobs:,} jobs, {len(saboteur.inflicted)} faults, longest recent wait {max(waits, default=0):.0f} s"
            )
            report(f"{time.monotonic() - started:4.0f} s: {progress}")
        time.sleep(TICK_SECONDS)


def _drained(stack, abuser):
    with suppress(httpx.TransportError):
        ok(stack.admin.post(f"/accounts/{abuser.account.id}/purge"))  # some of its mail is scheduled
        return ok(stack.admin.get("/holds")) and not any(ok(stack.admin.get("/queue")).values())
    return False
