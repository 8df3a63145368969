"""Hypothesis plays sender, dispatcher and operator against the real intake, and a simple model keeps score."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy.intake.v1.emails_pb2_grpc import EmailServiceStub
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from tests.support.account import ok, refused, unique_address
from tests.support.domain_model import DomainModel
from tests.support.rpc import bearer, channel
from tests.support.stack import Stack
from tests.support.waiting import eventually

CREDITS, MAX_ATTEMPTS = 6, 2
DELIVERY = ["unknown", "delayed", "soft_bounced", "delivered", "bounced", "complained"]
PICK = st.integers(0, 99)
ENDINGS = [
    "transfer_to_another",
    "delete",
    "toggle_verification",
    "toggle_share",
    "toggle_cover",
    "toggle_subdomain_taken",
]
UNAVAILABLE = "sender_identity_unavailable"


@dataclass
class Modelled:
    id: str
    email_id: str
    recipient: str
    domain: str
    status: str = "queued"
    error: str = ""
    attempts: int = 0
    delivery: str = "unknown"
    token: str = ""
    key_id: str = ""
    doomed: bool = False  # by a purge, a leak or the closing of its account

    def move(self, status, error):
        self.status, self.error, self.token = status, error, ""

    def retry(self, error):
        self.move(*(("queued", error) if self.attempts < MAX_ATTEMPTS else ("failed", "attempts_exhausted")))

    def stop(self, error):
        if self.status == "queued":
            self.move("failed", error)

    def doom(self):
        self.doomed = True
        self.stop("canceled")

    def accept(self):
        if self.status != "failed":
            self.move("accepted", "")


def when(condition):
    """In place of `precondition`. The state depends on who wins a race, and what Hypothesis draws must not."""

    def guarded(step):
        @functools.wraps(step)
        def run(self, *arguments, **named):
            if condition(self):
                step(self, *arguments, **named)

        return run

    return guarded


def machine_for(stack, replicas, dns_server):
    queue = QueueServiceStub(replicas[0])
    token, others = bearer(stack.recall("service_token")), [stack.new_account(0, trusted=False) for _ in range(2)]

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.account = stack.new_account(CREDITS, trusted=False)
            self.domain = DomainModel(self.account, others, dns_server)
            self.sender, self.granted = self.account.with_new_key("send"), CREDITS
            self.jobs, self.by_key, self.leases, self.blocked = [], {}, [], set()

        @initialize(by_share=st.booleans())
        def get_the_right_to_send(self, by_share):
            (self.domain.prove_for_another if by_share else self.domain.prove_for_the_account)()

        def count(self, *statuses):
            return sum(job.status in statuses for job in self.jobs)

        def settled(self):
            held = self.count("queued", "processing")
            self.account.wait_for_credits(self.granted - held - self.count("accepted"), held)

        def race(self, act, change):
            """Returns the result of `act`, and the domain before and after `change`, which runs meanwhile."""
            before = self.domain.snapshot()
            with ThreadPoolExecutor(1) as pool:
                changing = pool.submit(change or tuple)
                result = act()
            changing.result()
            return result, (before, self.domain)

        def fail_the_transferred(self, before, after):
            for job in self.jobs if after.transfers_lost > before.transfers_lost else []:
                job.stop("domain_transferred")

        @rule(key=st.sampled_from("abcdef"), size=st.integers(1, 3), from_subdomain=st.booleans())
        def submit(self, key, size, from_subdomain, change=None):
            name = self.domain.subdomain if from_subdomain else self.domain.name
            new = self.account.email(**{"from": f"hi@{name}"}, to=[unique_address() for _ in range(size)])
            body, earlier = self.by_key.get(key) or (new, None)
            fits = size + self.count("queued", "processing", "accepted") <= self.granted
            response, states = self.race(lambda: self.sender.post(body, key), change)
            if earlier:
                assert ok(response, 202)["id"] == earlier
            elif response.status_code == 403:
                refused(response, 403, UNAVAILABLE)
                assert not all(state.may_send(name) for state in states)
            elif not fits:
                refused(response, 402, "insufficient_credits")
                assert any(state.may_send(name) for state in states)
            else:
                email = ok(response, 202)
                assert any(state.may_send(name) for state in states)
                self.by_key[key] = (body, email["id"])
                self.note(email["id"], [(job["id"], job["recipient"]) for job in email["jobs"]], name)
            self.fail_the_transferred(*states)

        def note(self, email_id, jobs, domain):
            self.jobs += [Modelled(job_id, email_id, to, domain, key_id=self.sender.key_id) for job_id, to in jobs]

        @property
        def available(self):
            return self.granted - self.count("queued", "processing", "accepted")

        @rule(takes_all=st.booleans())
        @when(lambda self: self.available and self.domain.may_send(self.domain.name))
        def submit_twins_to_two_replicas(self, takes_all):
            to = [unique_address() for _ in range(self.available if takes_all else 1)]
            request = SendEmailRequest(**self.account.email(to=to))
            metadata = [*bearer(self.sender.key), ("idempotency-key", to[0])]
            calls = [EmailServiceStub(each).SendEmail.future(request, metadata=metadata) for each in replicas * 2]
            emails = [call.result() for call in calls]
            assert len({email.id for email in emails}) == sum(not email.replayed for email in emails) == 1
            self.note(emails[0].id, [(job.id, job.recipient) for job in emails[0].jobs], self.domain.name)

        @rule(amount=st.sampled_from([-4, -1, 1, 3]), during_a_submission=st.booleans())
        def grant_or_take_back(self, amount, during_a_submission):
            path, to = f"/accounts/{self.account.id}/credits", unique_address()
            with ThreadPoolExecutor(1) as pool:
                granting = pool.submit(stack.admin.post, path, json={"amount": amount, "reference": to})
                sent = during_a_submission and self.sender.post(self.account.email(to=to))
            if sent and sent.status_code == 202:
                self.note(sent.json()["id"], [(sent.json()["jobs"][0]["id"], to)], self.domain.name)
            if granting.result().status_code == 402:
                assert self.available + amount < 0
            else:
                self.granted += ok(granting.result())["amount"]

        @rule()
        @when(lambda self: self.count("queued", "processing"))
        def purge(self):
            assert ok(stack.admin.post(f"/accounts/{self.account.id}/purge"))["canceled"] == self.count("queued")
            for job in self.jobs:
                job.doom()

        @rule()
        @when(lambda self: self.count("queued", "processing"))
        def leak(self):
            ok(self.account.api.delete(f"/api-keys/{self.sender.key_id}?leaked=true"))
            refused(self.sender.post(self.account.email()), 401, "unauthenticated")
            for job in self.jobs:
                if job.key_id == self.sender.key_id:
                    job.doom()
            self.sender = self.account.with_new_key("send")

        @rule()
        @when(lambda self: self.count("queued"))
        def lease(self, change=None):
            leased, (before, after) = self.race(
                lambda: queue.Lease(pb.LeaseRequest(max_jobs=50), metadata=token), change
            )
            # From here on a lease runs out only when the machine says so.
            stack.sql("intake", "UPDATE jobs SET lease_expires_at = now() + '1 day' WHERE status = 'processing'")
            due, started = [job for job in self.jobs if job.status == "queued"], {job.id for job in leased.jobs}
            assert started <= {job.id for job in due}
            for job in due:
                allowed = [state.may_send(job.domain) for state in (before, after)]
                if job.id in started:
                    assert any(allowed)
                    job.status, job.token, job.attempts = "processing", leased.token, job.attempts + 1
                    self.leases.append((job, leased.token))
                    continue
                assert not all(allowed)
                if after.transfers_lost == before.transfers_lost:
                    job.stop(UNAVAILABLE)
                elif not allowed[0] and self.account.job(job.id)["error"]["code"] == UNAVAILABLE:
                    job.stop(UNAVAILABLE)  # the lease came first
            self.fail_the_transferred(before, after)

        def any_change(self, pick):
            changes = self.domain.possible_changes()
            return changes[pick % len(changes)]

        @rule(pick=PICK)
        def change_the_domain(self, pick):
            self.fail_the_transferred(*self.race(tuple, self.any_change(pick))[1])

        @rule(pick=PICK, key=st.sampled_from("ghijkl"), from_subdomain=st.booleans())
        def change_the_domain_during_a_submission(self, pick, key, from_subdomain):
            self.submit(key, 1, from_subdomain, self.any_change(pick))

        @rule(pick=PICK)
        @when(lambda self: self.count("queued"))
        def change_the_domain_during_a_lease(self, pick):
            self.lease(self.any_change(pick))

        @rule(pick=PICK, verdict=st.sampled_from(["ACCEPTED", "RETRY", "RETRY", "FAILED", "HANDED_BACK"]))
        @when(lambda self: self.leases)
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

        @rule()
        @when(lambda self: self.count("processing"))
        def leases_run_out(self):
            stack.sql("intake", "UPDATE jobs SET lease_expires_at = now() WHERE status = 'processing'")
            eventually(lambda: not self.account.jobs(status="processing"))
            for job in self.jobs:
                if job.status == "processing":
                    job.retry("attempt_interrupted")

        @rule(pick=PICK)
        @when(lambda self: self.count("queued"))
        def expire(self, pick):
            job = self.jobs[pick % len(self.jobs)]
            if job.status == "queued":
                stack.sql(
                    "intake", "UPDATE jobs SET expires_at = $2 WHERE id = $1", job.id, datetime.now(UTC) - timedelta(1)
                )
                job.stop("expired")
                self.account.wait(job.id, "failed")

        @rule(pick=PICK)
        @when(lambda self: self.jobs)
        def cancel(self, pick):
            email_id = self.jobs[pick % len(self.jobs)].email_id
            ok(self.account.api.post(f"/emails/{email_id}/cancel"))
            for job in self.jobs:
                if job.email_id == email_id:
                    job.stop("canceled")

        @rule(pick=PICK, status=st.sampled_from(DELIVERY[1:]))
        @when(lambda self: self.jobs)
        def feedback(self, pick, status):
            job = self.jobs[pick % len(self.jobs)]
            ok(stack.admin.post(f"/jobs/{job.id}/events", json={"delivery_status": status}))
            job.accept()
            job.delivery = max(job.delivery, status, key=DELIVERY.index)
            self.blocked |= {job.recipient} if status in DELIVERY[4:] else set()

        @invariant()
        def sendy_agrees_with_the_model(self):
            for job in self.jobs:
                if job.doomed and job.status == "queued":  # it has just come back from an attempt
                    job.stop("canceled")
                    self.account.wait(job.id, "failed")
            assert self.account.credits()["available"] == self.available >= 0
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
            ok(stack.admin.delete(f"/accounts/{self.account.id}"))
            refused(self.sender.post(self.account.email()), 401, "unauthenticated")
            retries = [
                pb.AttemptReport(job_id=job.id, token=job.token, verdict="VERDICT_HANDED_BACK") for job in self.jobs
            ]
            queue.Report(pb.ReportRequest(reports=retries), metadata=token)
            assert not queue.Lease(pb.LeaseRequest(max_jobs=50), metadata=token).jobs
            taken = "SELECT taken FROM balances WHERE account_id = $1"
            eventually(lambda: stack.sql("intake", taken, self.account.id) == [(self.count("accepted"),)])

    return Machine


@pytest.fixture(scope="module")
def machine(tmp_path_factory, dns_server):
    timing = {"retry_base_seconds": 1e-4, "lease_seconds": 3, "max_attempts": MAX_ATTEMPTS}
    with (
        Stack(tmp_path_factory.mktemp("machine"), dns_server=dns_server.address, replicas=2, **timing) as stack,
        channel(stack.port("intake")) as intake,
        channel(stack.port("intake-2")) as other_intake,
        stack.frozen("dispatcher"),
        stack.frozen("dispatcher-2"),
    ):
        yield machine_for(stack, [intake, other_intake], dns_server)


@pytest.mark.slow
def test_any_sequence_of_steps_keeps_jobs_credits_and_blocks_as_the_model_says(machine):
    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=45))


@pytest.mark.slow
def test_every_end_of_a_shared_subdomain_races_a_submission_and_a_lease(machine):
    """So that none of these depends on what Hypothesis happens to draw."""
    for ending, during in itertools.product(ENDINGS, ("submission", "lease")):
        run = machine()
        run.get_the_right_to_send(by_share=True)
        run.submit("a", 2, from_subdomain=True)
        if during == "lease":
            run.lease(getattr(run.domain, ending))
        else:
            run.submit("b", 1, True, getattr(run.domain, ending))
        run.submit("c", 1, from_subdomain=True)
        run.lease()
        run.sendy_agrees_with_the_model()
        run.teardown()
        assert "c" not in run.by_key and not run.count("queued")


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["purge", "leak"])
def test_a_stop_meets_twins_a_take_back_and_a_job_in_flight(machine, stop):
    run = machine()
    for step in (
        partial(run.get_the_right_to_send, by_share=True),
        partial(run.submit, "a", 2, from_subdomain=False),
        run.lease,
        partial(run.grant_or_take_back, -1, during_a_submission=True),
        partial(run.submit_twins_to_two_replicas, takes_all=True),
        partial(run.grant_or_take_back, -1, during_a_submission=True),
        getattr(run, stop),
        partial(run.report_on_any_lease_past_or_present, 0, "RETRY"),
        partial(run.report_on_any_lease_past_or_present, 1, "ACCEPTED"),
        partial(run.submit, "a", 2, from_subdomain=False),
    ):
        step()
        run.sendy_agrees_with_the_model()
    assert (run.count("accepted"), run.count("failed"), run.available) == (1, 4, 4)
    run.teardown()
