"""Hypothesis plays sender, dispatcher and operator against the real intake, and a simple model keeps score."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from tests.support.account import ok, refused, unique_address
from tests.support.rpc import bearer, channel
from tests.support.stack import Stack
from tests.support.waiting import eventually

CREDITS, MAX_ATTEMPTS = 6, 2
DELIVERY = ["unknown", "delayed", "soft_bounced", "delivered", "bounced", "complained"]
PICK = st.integers(0, 99)


@dataclass
class Modelled:
    id: str
    email_id: str
    recipient: str
    status: str = "queued"
    error: str = ""
    attempts: int = 0
    delivery: str = "unknown"
    token: str = ""

    def move(self, status, error):
        self.status, self.error, self.token = status, error, ""

    def retry(self, error):
        self.move(*(("queued", error) if self.attempts < MAX_ATTEMPTS else ("failed", "attempts_exhausted")))

    def stop(self, error):
        if self.status == "queued":
            self.move("failed", error)

    def accept(self):
        if self.status != "failed":
            self.move("accepted", "")


def machine_for(stack, queue):
    token, heir = bearer(stack.recall("service_token")), stack.new_account()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.account = stack.new_account(CREDITS)
            self.owns_domain = True
            self.jobs, self.by_key, self.leases, self.blocked = [], {}, [], set()

        def count(self, *statuses):
            return sum(job.status in statuses for job in self.jobs)

        def settled(self):
            held = self.count("queued", "processing")
            self.account.wait_for_credits(CREDITS - held - self.count("accepted"), held)

        @rule(key=st.sampled_from("abcdef"), size=st.integers(1, 3))
        def submit(self, key, size):
            self.settled()
            body, earlier = self.by_key.get(key) or (
                self.account.email(to=[unique_address() for _ in range(size)]),
                None,
            )
            response = self.account.post(body, key)
            if earlier:
                assert ok(response, 202)["id"] == earlier
            elif not self.owns_domain:
                refused(response, 403, "sender_identity_unavailable")
            elif size + self.count("queued", "processing", "accepted") > CREDITS:
                refused(response, 402, "insufficient_credits")
            else:
                email = ok(response, 202)
                self.by_key[key] = (body, email["id"])
                self.jobs += [Modelled(job["id"], email["id"], job["recipient"]) for job in email["jobs"]]

        @precondition(lambda self: self.count("queued"))
        @rule()
        def lease(self):
            leased = queue.Lease(pb.LeaseRequest(max_jobs=50), metadata=token)
            # From here on a lease runs out only when the machine says so.
            stack.sql("intake", "UPDATE jobs SET lease_expires_at = now() + '1 day' WHERE status = 'processing'")
            due = [job for job in self.jobs if job.status == "queued"]
            assert {job.id for job in leased.jobs} == {job.id for job in due if self.owns_domain}
            for job in due:
                if self.owns_domain:
                    job.status, job.token, job.attempts = "processing", leased.token, job.attempts + 1
                    self.leases.append((job, leased.token))
                else:
                    job.stop("sender_identity_unavailable")

        @precondition(lambda self: self.leases)
        @rule(pick=PICK, verdict=st.sampled_from(["ACCEPTED", "RETRY", "RETRY", "FAILED", "HANDED_BACK"]))
        def report_on_any_lease_past_or_present(self, pick, verdict):
            job, lease = self.leases[-1 - pick % len(self.leases)]
            report = pb.AttemptReport(job_id=job.id, token=lease, verdict=f"VERDICT_{verdict}", error={"code": "said"})
            queue.Report(pb.ReportRequest(reports=[report]), metadata=token)
            if verdict == "ACCEPTED":
                job.accept()
            elif job.token == lease and verdict == "RETRY":
                job.retry("said")
            elif job.token == lease and verdict == "FAILED":
                job.move("failed", "said")
            elif job.token == lease:
                job.attempts -= 1
                job.move("queued", job.error)

        @precondition(lambda self: self.count("processing"))
        @rule()
        def leases_run_out(self):
            stack.sql("intake", "UPDATE jobs SET lease_expires_at = now() WHERE status = 'processing'")
            eventually(lambda: not self.account.jobs(status="processing"))
            for job in self.jobs:
                if job.status == "processing":
                    job.retry("attempt_interrupted")

        @precondition(lambda self: self.count("queued"))
        @rule(pick=PICK)
        def expire(self, pick):
            job = self.jobs[pick % len(self.jobs)]
            if job.status == "queued":
                stack.sql(
                    "intake", "UPDATE jobs SET expires_at = $2 WHERE id = $1", job.id, datetime.now(UTC) - timedelta(1)
                )
                job.stop("expired")
                self.account.wait(job.id, "failed")

        @precondition(lambda self: self.jobs)
        @rule(pick=PICK)
        def cancel(self, pick):
            email_id = self.jobs[pick % len(self.jobs)].email_id
            ok(self.account.api.post(f"/emails/{email_id}/cancel"))
            for job in self.jobs:
                if job.email_id == email_id:
                    job.stop("canceled")

        @precondition(lambda self: self.jobs)
        @rule()
        def transfer_away_or_back(self):
            self.owns_domain = not self.owns_domain
            holder = self.account if self.owns_domain else heir
            ok(stack.admin.post(f"/domains/{self.account.domain}/transfer", json={"account_id": holder.id}))
            for job in self.jobs if holder is heir else []:
                job.stop("domain_transferred")

        @precondition(lambda self: self.jobs)
        @rule(pick=PICK, status=st.sampled_from(DELIVERY[1:]))
        def feedback(self, pick, status):
            job = self.jobs[pick % len(self.jobs)]
            ok(stack.admin.post(f"/jobs/{job.id}/events", json={"delivery_status": status}))
            job.accept()
            job.delivery = max(job.delivery, status, key=DELIVERY.index)
            self.blocked |= {job.recipient} if status in DELIVERY[4:] else set()

        @invariant()
        def sendy_agrees_with_the_model(self):
            real = [
                (
                    job["id"],
                    job["status"],
                    job.get("error", {}).get("code", ""),
                    job["attempts"],
                    job["delivery_status"],
                )
                for job in reversed(self.account.jobs())
            ]
            assert real == [(job.id, job.status, job.error, job.attempts, job.delivery) for job in self.jobs]
            assert set(self.account.suppressed()) == self.blocked

        def teardown(self):
            self.settled()
            self.account.update(paused=True)  # so that the next run leases only its own jobs

    return Machine


@pytest.mark.slow
def test_any_sequence_of_steps_keeps_jobs_credits_and_blocks_as_the_model_says(tmp_path):
    timing = {"retry_base_seconds": 1e-4, "lease_seconds": 3, "max_attempts": MAX_ATTEMPTS}
    with Stack(tmp_path, **timing) as stack, channel(stack.port("intake")) as intake, stack.frozen("dispatcher"):
        machine = machine_for(stack, QueueServiceStub(intake))
        run_state_machine_as_test(machine, settings=settings(max_examples=8, stateful_step_count=25))
