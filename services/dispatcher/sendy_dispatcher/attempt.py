"""One attempt at one job: the suppression check, the message, the provider, and what to report."""

import asyncio
import time
from collections.abc import Callable, Sequence

from cryptography.fernet import InvalidToken
from prometheus_client import Counter

from sendy.common.v1.types_pb2 import JobError
from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.errors import is_unavailable
from sendy_common.fields import storable
from sendy_common.runtime.chores import SET_ASIDE
from sendy_common.runtime.logs import log
from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks
from sendy_dispatcher.keys import Keys
from sendy_dispatcher.marks import Marks
from sendy_dispatcher.messages import Messages
from sendy_dispatcher.providers import simulator
from sendy_dispatcher.providers.base import Outcome, Outgoing, deferred, unconfirmed
from sendy_dispatcher.providers.routing import Router, Tried
from sendy_dispatcher.suppression import Suppression

OUTAGE_PAUSE_SECONDS = 1
SEALED_KEY_BACK_OFF_SECONDS = 5

ATTEMPTS = Counter("sendy_attempts", "Attempts, by how they ended.", ["provider", "result"])

_set_aside = SET_ASIDE.labels("dispatcher")
_ERROR_CODES = {pb.VERDICT_RETRY: "provider_unavailable", pb.VERDICT_FAILED: "provider_rejected"}
_WHY_BLOCKED = {
    "hard_bounce": "The address is on the account's suppression list because mail to it bounced.",
    "complaint": "The address is on the account's suppression list because its owner reported spam.",
    "manual": "The address was added to the account's suppression list.",
    "block": "The address is blocked, though not by the account's own suppression list. Contact support.",
    "stream_unsubscribe": "The recipient unsubscribed from the stream `{stream}`.",
    "stream_manual": "The address was added to the suppression list of the stream `{stream}`.",
}
_UNCHECKED = "The suppression list could not be checked, and nothing is sent unchecked."
_NO_LINK = "Bulk mail needs an unsubscribe link, and the dispatcher has no SENDY_PUBLIC_URL. Contact support."


class Attempts:
    def __init__(
        self,
        suppression: Suppression,
        router: Router,
        messages: Messages,
        marks: Marks,
        keys: Keys,
        links: UnsubscribeLinks,
    ) -> None:
        self._suppression = suppression
        self._router = router
        self._messages = messages
        self._marks = marks
        self._keys = keys
        self._links = links

    async def check(self, jobs: Sequence[pb.LeasedJob]) -> list[pb.AttemptReport | None]:
        """For each job, the report that stops it, or None if it may go. It never raises."""
        reasons = await self._suppression.reasons(jobs)
        if reasons is None:
            return [_unchecked() for _ in jobs]
        return [_stop(job, reason) for job, reason in zip(jobs, reasons, strict=True)]

    async def send(
        self, job: pb.LeasedJob, leased: pb.LeaseResponse, may_start: Callable[[], bool]
    ) -> pb.AttemptReport:
        if outcome := simulator.simulate(job.recipient):
            return _report(simulator.NAME, outcome)
        began_at = time.monotonic()
        key = self._keys.open(leased.keys[job.domain_id])
        with self._messages.open(job) as message:
            await self._messages.read(message, job, leased.bodies)
            outgoing = Outgoing(job, message, key, self._marks.mark(job.id), self._marks.return_address(job.id))
            if job.bulk and not message.has_own_unsubscribe:
                link = self._links.link(job.id)
                if link is None:
                    log.error("bulk mail waits for SENDY_PUBLIC_URL", job_id=job.id)
                    return _report_of_route(Tried("", deferred(_NO_LINK), spared=True), began_at)
                outgoing.unsubscribe_link = link
            tried = await self._router.send(outgoing, may_start)
        report = _report_of_route(tried, began_at) if tried else pb.AttemptReport(verdict=pb.VERDICT_HANDED_BACK)
        report.lane_back_off_seconds = self._router.back_off_seconds(job.route, job.account_id)
        return report


async def report_of_failure(job: pb.LeasedJob, error: Exception) -> pb.AttemptReport:
    """For an attempt that raised. None of these fails the job."""
    if isinstance(error, InvalidToken):
        log.error("SENDY_SECRET_KEY does not open a DKIM key", job_id=job.id, domain_id=job.domain_id)
        return pb.AttemptReport(verdict=pb.VERDICT_HANDED_BACK, lane_back_off_seconds=SEALED_KEY_BACK_OFF_SECONDS)
    if isinstance(error, TimeoutError):
        return _report("", unconfirmed("the attempt ran out of time"))
    if is_unavailable(error):
        await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
        return pb.AttemptReport(verdict=pb.VERDICT_HANDED_BACK)
    # Handed back, it would come first again and hold up its account. So it waits for an ordinary retry.
    _set_aside.inc()
    log.error("job set aside", job_id=job.id, exc_info=error)
    return _report("", deferred("Sendy could not prepare the message. The cause is in its log."))


def _stop(job: pb.LeasedJob, reason: str) -> pb.AttemptReport | None:
    if not reason:
        return None
    why = _WHY_BLOCKED.get(reason, "The address is blocked.").format(stream=job.stream)
    report = _stopped(pb.VERDICT_FAILED, "recipient_suppressed", why)
    if reason == "block":
        report.error.cause = reason
    return report


def _unchecked() -> pb.AttemptReport:
    report = _stopped(pb.VERDICT_HANDED_BACK, "suppression_check_unavailable", _UNCHECKED)
    report.waits_for.append(Suppression.name)
    return report


def _stopped(verdict: pb.Verdict.ValueType, code: str, message: str) -> pb.AttemptReport:
    ATTEMPTS.labels("", code).inc()
    return pb.AttemptReport(verdict=verdict, error=JobError(code=code, message=message))


def _report_of_route(tried: Tried, began_at: float) -> pb.AttemptReport:
    report = _report(tried.provider, tried.outcome)
    report.waits_for.extend(tried.waits_for)
    report.spared, report.unclear = tried.spared, tried.unclear
    if tried.took_mail_at:
        report.took_mail_seconds_before = began_at - tried.took_mail_at
    return report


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
