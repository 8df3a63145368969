"""Turns a draft into jobs, or finds those that its key made before. A twin is another request with the same key."""

from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client import Counter

from sendy_common.db.database import Queries
from sendy_common.errors import SendyError, is_unavailable
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import new_id
from sendy_common.runtime.logs import log
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions import policy, store
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.enqueue import Enqueuer
from sendy_intake.submissions.from_template import Writer
from sendy_intake.submissions.revived_keys import KeyedFingerprints, is_revived
from sendy_intake.submissions.tracked import Tracker

QUEUED = Counter("sendy_jobs_queued", "Jobs made.")


class Receipt(NamedTuple):
    jobs: list[Job]
    replayed: bool


class Submitter:
    def __init__(
        self, db: Queries, enqueuer: Enqueuer, writer: Writer, tracker: Tracker, keyed: KeyedFingerprints
    ) -> None:
        self._db = db
        self._enqueuer = enqueuer
        self._writer = writer
        self._tracker = tracker
        self._keyed = keyed
        self._twins = Turns(1)
        self._look_ups = Turns(1)

    async def submit(self, draft: Draft) -> Receipt:
        # Twins in one process go one after another, so that no statement has a key twice.
        async with self._twins.of(f"{draft.account_id} {draft.key_space} {draft.key}") if draft.key else nullcontext():
            try:
                return Receipt(await self._make_jobs(draft), replayed=False)
            except SendyError as refusal:
                # Whatever refuses a request, a replay gets through. That includes a twin's taking the last credit.
                if draft.key and not is_unavailable(refusal) and (jobs := await self._earlier_jobs(draft)):
                    return Receipt(jobs, replayed=True)
                if refusal.name == "insufficient_credits":
                    log.info("not enough credits", account_id=draft.account_id)
                raise

    async def _make_jobs(self, draft: Draft) -> list[Job]:
        if draft.refusal:
            raise draft.refusal
        draft.created_at, draft.keyed_fingerprint = datetime.now(UTC), self._keyed.of(draft)
        for email in draft.emails:
            email.job_ids = [new_id() for _ in email.recipients]
        with ExitStack() as quota:
            if any(email.unwritten or email.resend_of for email in draft.emails):
                facts = await self._enqueuer.review(draft)
                if any(email.unwritten for email in draft.emails):
                    await self._writer.write(draft, facts, quota)
                await self._tracker.track(draft, facts)
            try:
                jobs = await self._enqueuer.enqueue(draft)
            except policy.NotYetTracked as found:  # most mail is not tracked, so it is not looked up first
                await self._tracker.track(draft, found.facts)
                jobs = await self._enqueuer.enqueue(draft)
        QUEUED.inc(len(jobs))
        log.info("queued", account_id=draft.account_id, job_ids=[job.id for job in jobs])
        return jobs

    async def _earlier_jobs(self, draft: Draft) -> list[Job]:
        """Empty if the key is free. Raises if it was used for another message."""
        async with self._look_ups.of(draft.account_id):
            if not (earlier := await store.find_earlier(self._db, draft)):
                return []
            if is_revived(earlier["fingerprint"]):
                jobs = await job_store.get(self._db, earlier["job_ids"])
                if self._keyed.is_same(draft, earlier["fingerprint"], jobs):
                    return jobs
            same = policy.matches(earlier["fingerprint"], draft.fingerprint, draft)
            if same or any(policy.matches(earlier["fingerprint"], each, draft) for each in draft.earlier_fingerprints):
                jobs = await job_store.get(self._db, earlier["job_ids"])
                if same or not (
                    _changes_stream(draft, jobs) or (_adds_expiry(draft, jobs) and not earlier["before_0_2"])
                ):
                    return jobs
        raise policy.conflict(draft, earlier)


def _adds_expiry(draft: Draft, jobs: list[Job]) -> bool:
    return [bool(email.expires_at) for email in draft.emails for _ in email.recipients] != [
        bool(job.expires_at) for job in jobs
    ]


def _changes_stream(draft: Draft, jobs: list[Job]) -> bool:
    """Never for jobs of the first release, which ignored `stream`. They are known by their lack of `to_count`."""
    streams = [email.stream for email in draft.emails for _ in email.recipients]
    return jobs[0].to_count is not None and streams != [job.stream for job in jobs]
