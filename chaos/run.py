"""One run: load, faults, healing and draining."""

from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx

from chaos import faults
from chaos.abuser import Abuser
from chaos.clerk import Clerk
from chaos.clients import Client
from tests.support.account import ok
from tests.support.provider import Provider, Step
from tests.support.stack import Stack
from tests.support.waiting import eventually

CLIENTS = 12
DRAIN_SECONDS = 600


@dataclass
class Run:
    stack: Stack
    provider: Provider
    accounts: list
    submissions: list
    faults: list
    abuser: Abuser
    clerk: Clerk
    credits: int = 10_000_000


@contextmanager
def chaos_run(data, seed, fault_count, jobs, jobs_per_second=250, gap_seconds=1, abuse_scale=0.03):
    """Gives the finished run, with its stack still up. Load goes on until the faults and the jobs are both done."""
    settings = {"lease_seconds": faults.LEASE_SECONDS, "retry_base_seconds": 0.1, "max_attempts": 30}
    settings |= {"claim_seconds": 5, "reconcile_seconds": 5}
    with Provider() as provider, Stack(data, replicas=2, providers=provider.url, **settings) as stack:
        provider.default_step = faults.unreliable_steps(seed)
        accounts = [stack.new_account(Run.credits) for _ in range(3)]
        clients = [Client(accounts[n % 3], f"c{n}", seed, jobs_per_second / CLIENTS) for n in range(CLIENTS)]
        abuser = Abuser(stack.new_account(Run.credits), stack.new_account(0), provider, abuse_scale)
        clerk = Clerk(stack, heir=stack.new_account(0))
        senders = [*clients, abuser, clerk]
        for sender in senders:
            sender.start()
        try:
            inflicted = faults.inflict(stack, provider, seed, fault_count, gap_seconds)
            eventually(lambda: _job_count(clients) >= jobs, seconds=60 + jobs / 20, every=1)
        finally:
            for sender in senders:
                sender.stopping.set()
        for sender in senders:
            sender.join()
            if sender.failure:
                raise sender.failure
        provider.default_step = Step
        with suppress(AssertionError):  # the verdict names whatever is stuck
            eventually(lambda: _drained(stack, abuser), seconds=DRAIN_SECONDS, every=0.5)
        submissions = [each for client in clients for each in client.submissions]
        yield Run(stack, provider, [*accounts, abuser.account], submissions, inflicted, abuser, clerk)


def _job_count(clients):
    return sum(len(each.recipients) for client in clients for each in list(client.submissions))


def _drained(stack, abuser):
    with suppress(httpx.TransportError):
        ok(stack.admin.post(f"/accounts/{abuser.account.id}/purge"))  # some of its mail is scheduled
        return ok(stack.admin.get("/holds")) and not any(ok(stack.admin.get("/queue")).values())
    return False
