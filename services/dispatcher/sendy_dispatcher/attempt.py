"""One attempt at one job: the suppression check, the message, the provider, and what to report."""

import asyncio
from collections.abc import Callable, Sequence
from functools import lru_cache

import grpc
from cryptography.fernet import Fernet
from prometheus_client import Counter

from sendy.common.v1.types_pb2 import JobError
from sendy.intake.v1 import internal_pb2 as pb
from sendy.intake.v1.internal_pb2_grpc import QueueServiceStub
from sendy.suppression.v1.internal_pb2 import CheckRequest, Recipient
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.chores import SET_ASIDE
from sendy_common.errors import is_outage
from sendy_common.fields import storable
from sendy_common.logs import log
from sendy_dispatcher import dkim
from sendy_dispatcher.marks import Marks
from sendy_dispatcher.providers import simulator
from sendy_dispatcher.providers.base import Outcome, Outgoing, deferred
from sendy_dispatcher.providers.routing import Router

CHECK_SECONDS = 3

ATTEMPTS = Counter("sendy_attempts", "Attempts, by how they ended.", ["provider", "result"])

_set_aside = SET_ASIDE.labels("dispatcher")
_ERROR_CODES = {pb.VERDICT_RETRY: "provider_unavailable", pb.VERDICT_FAILED: "provider_rejected"}
_WHY_BLOCKED = {
    "hard_bounce": "The address is on the account's suppression list because mail to it bounced.",
    "complaint": "The address is on the account's suppression list because its owner reported spam.",
    "manual": "The address was added to the account's suppression list.",
    "block": "The address is blocked, though not by the account's own suppression list. Contact support.",
}


class Attempts:
    def __init__(
        self,
        intake: QueueServiceStub,
        suppression: CheckServiceStub,
        router: Router,
        marks: Marks,
        sealer: Fernet,
    ) -> None:
        self._intake = intake
        self._suppression = suppression
        self._router = router
        self._marks = marks
        self._sealer = sealer
        self._key = lru_cache(maxsize=2000)(self._open_key)

    async def check(self, jobs: Sequence[pb.LeasedJob]) -> list[pb.AttemptReport | None]:
        """For each job, the report that stops it, or None if it may go."""
        request = CheckRequest(recipients=[Recipient(account_id=j.account_id, address=j.recipient) for j in jobs])
        try:
            answer = await self._suppression.Check(request, timeout=CHECK_SECONDS, wait_for_ready=True)
        except grpc.aio.AioRpcError:
            message = "The suppression list could not be checked, and nothing is sent unchecked."
            return [_stopped(pb.VERDICT_RETRY, "suppression_check_unavailable", message) for _ in jobs]
        return [
            _stopped(pb.VERDICT_FAILED, "recipient_suppressed", _WHY_BLOCKED[reason]) if reason else None
            for reason in answer.reasons
        ]

    async def send(
        self, job: pb.LeasedJob, leased: pb.LeaseResponse, may_start: Callable[[], bool]
    ) -> pb.AttemptReport:
        if outcome := simulator.simulate(job.recipient):
            return _report(simulator.NAME, outcome)
        try:
            tried = await self._router.send(await self._outgoing(job, leased), may_start)
        except Exception as error:
            if not is_outage(error):
                # It goes to the back of the queue, and fails when its attempts run out.
                _set_aside.inc()
                log.error("job set aside", job_id=job.id, exc_info=error)
                return _report("", deferred("Sendy could not prepare the message. The cause is in its log."))
            await asyncio.sleep(1)
            tried = None
        return _report(*tried) if tried else pb.AttemptReport(verdict=pb.VERDICT_HANDED_BACK)

    async def _outgoing(self, job: pb.LeasedJob, leased: pb.LeaseResponse) -> Outgoing:
        key = leased.keys[job.domain_id]
        return Outgoing(
            job_id=job.id,
            return_address=self._marks.return_address(job.id) or job.envelope_sender,
            recipient=job.recipient,
            content=leased.bodies.get(job.email_id) or await self._read_body(job),
            key=self._key(key.domain, key.selector, key.sealed_private_key),
            mark=self._marks.mark(job.id),
        )

    async def _read_body(self, job: pb.LeasedJob) -> bytes:
        chunks: list[bytes] = []
        offset = 0
        while offset < job.size_bytes:
            chunks.append(
                (await self._intake.ReadBody(pb.ReadBodyRequest(email_id=job.email_id, offset=offset))).content
            )
            offset += len(chunks[-1])
        return b"".join(chunks)

    def _open_key(self, domain: str, selector: str, sealed: bytes) -> dkim.Key:
        return dkim.Key.load(domain, selector, self._sealer.decrypt(sealed))


def _stopped(verdict: pb.Verdict.ValueType, code: str, message: str) -> pb.AttemptReport:
    ATTEMPTS.labels("", code).inc()
    return pb.AttemptReport(verdict=verdict, error=JobError(code=code, message=message))


def _report(provider: str, outcome: Outcome) -> pb.AttemptReport:
    code, reply = _ERROR_CODES.get(outcome.verdict), storable(outcome.reply)
    ATTEMPTS.labels(provider, code or "accepted").inc()
    return pb.AttemptReport(
        verdict=outcome.verdict,
        error=JobError(code=code, message=reply) if code else None,
        provider=provider,
        reply=reply,
        delivery_status=outcome.delivery_status,
    )
