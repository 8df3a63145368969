"""Turns a draft into jobs in three steps: claim the key, reserve the credits, commit.

The steps span two databases, so each can be repeated, and a claim left half done is either joined by a
retry or undone by the sweeper. A twin is another request with the same key.
"""

from contextlib import ExitStack, nullcontext, suppress
from typing import NamedTuple

from prometheus_client import Counter

from sendy.billing.v1.internal_pb2 import RESERVE_RESULT_CANCELLED, RESERVE_RESULT_INSUFFICIENT
from sendy_common.db.database import Row
from sendy_common.errors import SendyError, unavailable
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import new_id
from sendy_common.runtime.logs import log
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions import policy
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.from_template import Writer
from sendy_intake.submissions.steps import Steps
from sendy_intake.submissions.store import Claim

# A round ends without an answer only when a twin on another replica, or the sweeper, got in between.
MAX_ROUNDS = 8

QUEUED = Counter("sendy_jobs_queued", "Jobs made.")


class Receipt(NamedTuple):
    jobs: list[Job]
    replayed: bool


class Submitter:
    def __init__(self, steps: Steps, writer: Writer) -> None:
        self._steps = steps
        self._writer = writer
        self._twins = Turns(1)

    async def submit(self, draft: Draft) -> Receipt:
        # Twins in one process go one after another, which spares them the races below.
        async with self._twins.of(f"{draft.account_id} {draft.key_space} {draft.key}") if draft.key else nullcontext():
            for _ in range(MAX_ROUNDS):
                if receipt := await self._try_once(draft):
                    return receipt
        raise unavailable("Other submissions with this key keep getting in the way")

    async def _try_once(self, draft: Draft) -> Receipt | None:
        refusal = draft.refusal or policy.time_refusal(draft)
        claim = Claim(draft, new_id(), [new_id() for _ in range(draft.job_count)], acceptable=not refusal)
        async with self._steps.claim(claim) as found:
            if found["claimed"]:
                return await self._finish(claim, found)
        if found["state"]:
            return await self._follow_earlier(draft, found)
        if refusal := refusal or policy.account_refusal(found):
            raise refusal
        return None  # a twin claimed the key while the statement ran

    async def _follow_earlier(self, draft: Draft, earlier: Row) -> Receipt | None:
        if earlier["state"] == "aborted":
            await self._steps.release(draft.account_id, earlier["id"])
            return None
        same = earlier["fingerprint"] == draft.fingerprint
        if earlier["state"] == "pending":
            if not same:
                raise unavailable("Another message with this key is being submitted, and may yet be refused")
            return await self._finish(Claim(draft, earlier["id"], earlier["job_ids"], made_at=earlier["now"]), earlier)
        if same or earlier["fingerprint"] in draft.earlier_fingerprints:
            jobs = await self._steps.read_jobs(draft.account_id, earlier["job_ids"])
            if same or not _changes_stream(draft, jobs):
                return Receipt(jobs, replayed=True)
        raise policy.conflict(draft, earlier["fingerprint"])

    async def _finish(self, claim: Claim, found: Row) -> Receipt | None:
        """Takes a pending claim, this request's or an earlier one's, through the remaining steps."""
        with ExitStack() as shares:
            if any(email.unwritten for email in claim.draft.emails):
                try:
                    await self._writer.write(claim, found, shares)
                except SendyError as refusal:
                    return await self._refuse(claim, refusal)
            is_limited = found["claimed"] and found["rate_limit"]
            if is_limited and not await self._steps.spend_rate(claim, found["bulk_streams"]):
                return await self._refuse(claim, policy.rate_limited(found["rate_limit"], 1))
            return await self._reserve_and_commit(claim)

    async def _reserve_and_commit(self, claim: Claim) -> Receipt | None:
        try:
            reserved = await self._steps.reserve(claim)
        except Exception:
            # Billing is away and cannot cancel either, so only abort. A retry or the sweeper finishes.
            if await self._steps.abort(claim):
                raise
            return None
        if reserved == RESERVE_RESULT_INSUFFICIENT:
            return await self._refuse(claim, policy.short_of_credit(claim.draft))
        if reserved == RESERVE_RESULT_CANCELLED:
            await self._steps.abort(claim)  # the next round releases it
            return None

        jobs = await self._steps.commit(claim)
        if isinstance(jobs, SendyError):
            return await self._refuse(claim, jobs)
        if jobs is None:
            return None
        QUEUED.inc(len(jobs))
        log.info("queued", account_id=claim.draft.account_id, job_ids=claim.job_ids)
        return Receipt(jobs, replayed=False)

    async def _refuse(self, claim: Claim, refusal: SendyError) -> Receipt | None:
        """Raises, unless a twin has committed the claim. Then the next round replays."""
        if not await self._steps.abort(claim):
            return None
        with suppress(SendyError):  # the refusal stands, and a retry or the sweeper releases the claim
            await self._steps.release(claim.draft.account_id, claim.submission_id)
        raise refusal


def _changes_stream(draft: Draft, jobs: list[Job]) -> bool:
    """Never for jobs of the first release, which ignored `stream`. They are known by their lack of `to_count`."""
    streams = [email.stream for email in draft.emails for _ in email.recipients]
    return jobs[0].to_count is not None and streams != [job.stream for job in jobs]
