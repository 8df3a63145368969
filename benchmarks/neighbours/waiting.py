"""Idle CPU and the time of a lease, with 500,000 jobs scheduled in 20,000 accounts. One account has half of them."""

import time
from statistics import median

from benchmarks import rig, usage
from benchmarks.neighbours import filling
from benchmarks.neighbours.bystander import Bystander
from benchmarks.targets import judged
from sendy.intake.v1.internal_pb2 import VERDICT_ACCEPTED, AttemptReport, LeaseRequest, ReportRequest
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from tests.support.rpc import bearer, channel

JOBS = 500_000
ACCOUNTS = 20_000
JOBS_AN_EMAIL = 10
IDLE_SECONDS = 60  # a whole number of rounds of billing's catch-up and of the gauges
LEASES = 31


def idle_and_leases(sink, scale):
    jobs, accounts = round(JOBS * scale), round(ACCOUNTS * scale)
    with rig.sendy(sink) as stack:
        _fill(stack, jobs, accounts)
        with Bystander(stack, sink).watching(f"{jobs:,} jobs waiting"):
            time.sleep(5)

        seconds = max(10, IDLE_SECONDS * scale)
        shares = usage.cpu_shares(stack, seconds)
        total = sum(shares.values())
        print(f"Idle for {seconds:.0f} s, with {accounts:,} accounts: {total:.1%} of one core {judged(total < 0.08)}")
        print(" ", {name: f"{share:.1%}" for name, share in shares.items()})

        for name, milliseconds in _lease_times(stack).items():
            print(f"A lease that finds {name}: median {milliseconds:.1f} ms {judged(milliseconds < 5)}")


def _fill(stack, jobs, accounts):
    email = f"n / {JOBS_AN_EMAIL}"
    owner = filling.id_of(3, f"CASE WHEN n < {jobs // 2} THEN 0 ELSE {email} % {accounts} END")
    filling.insert(stack, "intake", "balances", accounts, account_id=filling.id_of(3))
    filling.insert(stack, "intake", "accounts", accounts, id=filling.id_of(3), name="'Waiting'")
    filling.insert_emails(stack, jobs, JOBS_AN_EMAIL)
    later = f"{filling.MADE_AT} + interval '7 days'"
    filling.insert_jobs(stack, jobs, owner, JOBS_AN_EMAIL, next_attempt_at=later)
    filling.vacuum(stack)


def _lease_times(stack):
    """As a dispatcher sees them, gRPC included."""
    account, token = stack.new_account(), bearer(stack.recall("service_token"))
    with stack.frozen("dispatcher"), channel(stack.port("intake")) as connection:
        queue = QueueServiceStub(connection)

        def lease(due):
            for _ in range(due):
                account.send()
            time.sleep(0.2)  # for the submission's events to have been published
            started = time.monotonic()
            leased = queue.Lease(LeaseRequest(max_jobs=50, max_large_bytes=2**20), metadata=token)
            milliseconds = (time.monotonic() - started) * 1000
            assert len(leased.jobs) == due
            reports = [AttemptReport(job_id=j.id, token=leased.token, verdict=VERDICT_ACCEPTED) for j in leased.jobs]
            queue.Report(ReportRequest(reports=reports), metadata=token)
            return milliseconds

        return {name: median(lease(due) for _ in range(LEASES)) for due, name in enumerate(("nothing", "one job"))}
