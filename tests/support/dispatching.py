"""A real dispatcher in this process, between models of intake, suppression and the providers."""

import asyncio
import itertools
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pydantic import SecretStr

from sendy.intake.v1 import internal_pb2 as pb
from sendy.suppression.v1.internal_pb2 import CheckResponse
from sendy_common.fields import new_id
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.runtime.chores import Chore
from sendy_common.secrets.sealing import sealer
from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks
from sendy_dispatcher.attempt import Attempts
from sendy_dispatcher.dispatch import Dispatcher
from sendy_dispatcher.flow import FlowControl
from sendy_dispatcher.keys import Keys
from sendy_dispatcher.leases import Leases
from sendy_dispatcher.marks import Marks
from sendy_dispatcher.messages import Messages
from sendy_dispatcher.providers.base import CheckFailed, accepted, provider_down
from sendy_dispatcher.providers.outlet import Outlet
from sendy_dispatcher.providers.routing import Router
from sendy_dispatcher.providers.trouble import smtp_refusal
from sendy_dispatcher.providers.urls import parse_providers
from sendy_dispatcher.returns import ReturnWatch
from sendy_dispatcher.suppression import Suppression

SECRET = SecretStr("a secret key of enough length")
PROBE_SECONDS = 5
LONGEST_SEND_SECONDS = 300
MESSAGE = b"From: hi@example.com\r\nSubject: Hello\r\n\r\nHello there\r\n"


@cache
def signing_key(secret=SECRET):
    der = rsa.generate_private_key(65537, 1024).private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return pb.SigningKey(domain="example.com", selector="s1", sealed_private_key=sealer(secret).encrypt(der))


def now():
    return asyncio.get_running_loop().time()


async def until(check, seconds):
    async with asyncio.timeout(seconds):
        while not check():
            await asyncio.sleep(min(0.05, seconds / 100))


@dataclass(eq=False)
class Job:
    leased: pb.LeasedJob
    content: bytes = field(repr=False)
    status: str = "queued"
    attempts: int = 0
    due_at: float = 0
    renewed_at: float = 0
    reports: list = field(default_factory=list)


class Intake:
    """Follows the comments of `LeaseRequest`. Leases never run out, so a job that is not reported stays put."""

    def __init__(self):
        self.key = signing_key()
        self.jobs = {}
        self.leases = self.bytes_read = 0
        self.check_report = lambda report: None
        self._lanes = defaultdict(deque)  # by account, the one that was served longest ago first
        self._held_until = Counter()
        self._bodies = {}

    def queue(self, account, count=1, *, route="", to="to", content=MESSAGE, one_email=False):
        jobs, email_id = [], new_id()
        for number in range(count):
            leased = pb.LeasedJob(
                id=new_id(),
                email_id=email_id if one_email else new_id(),
                account_id=account,
                recipient=to if "@" in to else f"{to}-{number}@example.org",
                envelope_sender="hi@example.com",
                domain_id="domain",
                size_bytes=len(content),
                route=route,
            )
            self._bodies[leased.email_id] = content
            jobs.append(self.jobs.setdefault(leased.id, Job(leased, content)))
        self._lanes[account] += jobs
        return jobs

    async def Lease(self, request):
        await asyncio.sleep(0.003)
        self.leases += 1
        taken = [*itertools.islice(self._probes(request), request.max_jobs)]
        taken += itertools.islice(self._in_turns(request), request.max_jobs - len(taken))
        small = {job.leased.email_id: job.content for job in taken if len(job.content) <= LARGE_MESSAGE_BYTES}
        jobs = [job.leased for job in taken]
        return pb.LeaseResponse(
            token="t", lease_seconds=60, jobs=jobs, bodies=small, keys={"domain": self.key}, found_work=bool(jobs)
        )

    def _due(self, account):
        lane, time = self._lanes[account] if self._held_until[account] <= now() else (), now()
        return (job for job in lane if job.due_at <= time)

    def _start(self, job):
        self._lanes[job.leased.account_id].remove(job)
        self._lanes[job.leased.account_id] = self._lanes.pop(job.leased.account_id)
        job.status = "processing"
        job.attempts += 1
        return job

    def _probes(self, request):
        for route in request.probe_routes:
            if due := [job for account in self._lanes for job in self._due(account) if job.leased.route == route]:
                yield self._start(min(due, key=lambda job: job.attempts))

    def _in_turns(self, request):
        accounts, routes, large_room = Counter(), Counter(), request.max_large_bytes
        waiting = deque(self._lanes)
        while waiting:
            account = waiting.popleft()
            job = next(self._due(account), None)
            if not job or routes[job.leased.route] >= request.route_room.get(job.leased.route, request.max_jobs):
                continue
            rooms = request.account_bulk_room if job.leased.bulk else request.account_room
            if accounts[account, job.leased.bulk] >= rooms.get(account, request.max_jobs_per_account):
                continue
            if len(job.content) > LARGE_MESSAGE_BYTES:
                if large_room <= 0 or account in request.small_only_accounts:
                    continue
                large_room -= len(job.content)
            accounts[account, job.leased.bulk] += 1
            routes[job.leased.route] += 1
            waiting.append(account)
            yield self._start(job)

    async def ReadBody(self, request):
        chunk = self._bodies[request.email_id][request.offset : request.offset + 1024 * 1024]
        self.bytes_read += len(chunk)
        return pb.BodyChunk(content=chunk)

    async def Renew(self, request, timeout):
        for lease in request.leases:
            self.jobs[lease.job_id].renewed_at = now()
        return request

    async def Resume(self, request, **_):
        for job in self.jobs.values():
            if job.status == "queued" and job.reports and request.name in job.reports[-1].waits_for:
                job.due_at = min(job.due_at, now())
        return pb.ResumeResponse()

    async def Report(self, request):
        for report in request.reports:
            self.check_report(report)
        for report in request.reports:
            job = self.jobs[report.job_id]
            job.reports.append(report)
            job.status = {pb.VERDICT_ACCEPTED: "accepted", pb.VERDICT_FAILED: "failed"}.get(report.verdict, "queued")
            job.attempts -= report.verdict == pb.VERDICT_HANDED_BACK
            if report.verdict == pb.VERDICT_RETRY:
                job.due_at = now() + min(5 * 3 ** (job.attempts - 1), 6 * 3600)
            elif report.waits_for:
                job.due_at = now() + 300
            if job.status == "queued":
                self._lanes[job.leased.account_id].append(job)
            if report.lane_back_off_seconds:
                self._held_until[job.leased.account_id] = now() + report.lane_back_off_seconds


class SuppressionService:
    def __init__(self):
        self.reasons_for = lambda recipients: [""] * len(recipients)

    async def Check(self, request, **_):
        return CheckResponse(reasons=self.reasons_for(request.recipients))


class Relay:
    """`answer` takes a job, and gives an outcome, a stage and a reply, or None to accept. It may be async."""

    def __init__(self):
        self.answer = lambda job: None
        self.seconds = 0.02
        self.reachable = True
        self.tries = self.at_once = self.most_at_once = 0

    async def probe(self):
        if not self.reachable:
            raise CheckFailed("No connection")

    async def send(self, outgoing):
        self.tries += 1
        if not self.reachable:
            return provider_down("No connection", unreachable=True)
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            await asyncio.sleep(self.seconds)
            answer = self.answer(outgoing.job)
            answer = await answer if asyncio.iscoroutine(answer) else answer
        finally:
            self.at_once -= 1
        if isinstance(answer, tuple):
            return smtp_refusal(answer[0], int(answer[1][:3]), answer[1][4:], outgoing.job.recipient)
        return answer or accepted("250 OK")


class Rig:
    """Starts at once, and runs until its event loop ends."""

    def __init__(self, urls="smtp://first?name=first", make_provider=lambda url: Relay()):
        self.intake, self.suppression = Intake(), SuppressionService()
        self.outlets = [Outlet(url, make_provider(url), PROBE_SECONDS) for url in parse_providers(urls)]
        self.relays = [outlet.provider for outlet in self.outlets]
        self.relay = self.relays[0]
        router = Router(self.outlets, PROBE_SECONDS)
        self.leases = Leases(self.intake, self.intake, LONGEST_SEND_SECONDS)
        marks = Marks(SECRET, "bounces.example.com")
        suppression = Suppression(self.suppression)
        attempts = Attempts(
            suppression, router, Messages(self.intake), marks, Keys(sealer(SECRET)), UnsubscribeLinks(SECRET)
        )
        self.dispatcher = Dispatcher(self.leases, attempts, FlowControl(router), poll_seconds=1)
        self.dispatcher.start()
        chores = [Chore("returns", ReturnWatch(each, self.leases).run_once, 1) for each in (suppression, *self.outlets)]
        self._chores = [asyncio.create_task(each.run()) for each in (Chore("renewal", self.leases.renew, 0), *chores)]

    async def all_become(self, status, jobs, seconds):
        await until(lambda: all(job.status == status for job in jobs), seconds)
