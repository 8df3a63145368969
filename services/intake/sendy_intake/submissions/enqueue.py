"""Stores drafts as jobs. An account's small submissions go together in one statement, and a large one goes alone.

No two accounts share a statement, so none waits for another's lock or pays for another's costly request.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from psycopg import Rollback

from sendy_common.db.database import Row
from sendy_common.errors import BadRecord, SendyError, unavailable
from sendy_common.fairness.batcher import Batcher, Batchers
from sendy_common.fairness.quotas import Turns
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_intake.credits.warning import warn_if_fallen
from sendy_intake.jobs import lifecycle
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.body_cipher import SealedBody
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.submissions import policy, store
from sendy_intake.submissions.body_copy import copy_bodies
from sendy_intake.submissions.draft import Draft

BATCH_WORK = 500
LULL_SECONDS = 0.004  # gRPC hands over a flood of calls one at a time, which would make a statement for every two
BYTES_PER_WORK = 16 * 1024  # as costly to store as one job
# Of the send path's connections. Leases, reports and the relay need the rest.
SMALL_AT_A_TIME = 3
LARGE_AT_A_TIME = 3
LARGE_SECONDS = 25
MAX_TRIES = 5

Result = list[Job] | SendyError


class Enqueuer:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._db = queue.db.send_path
        batched = partial(
            Batcher, weigh=_work, max_batch_weight=BATCH_WORK, max_waiting_weight=100_000, lull_seconds=LULL_SECONDS
        )
        self._batches: Batchers[Draft, Result] = Batchers(partial(batched, self._store_together))
        self._reviews: Batchers[Draft, Row] = Batchers(partial(batched, self._review_together))
        self._small_room = asyncio.Semaphore(SMALL_AT_A_TIME)
        self._large_room = asyncio.Semaphore(LARGE_AT_A_TIME)
        self._large_turns = Turns(1)

    async def review(self, draft: Draft) -> Row:
        """Raises what would refuse the draft now, before any costly work on it. Returns the facts."""
        facts = await self._reviews.submit(draft.account_id, draft)
        if (refusal := policy.refusal(draft, facts)) and not isinstance(refusal, policy.NotYetTracked):
            raise refusal
        return facts

    async def enqueue(self, draft: Draft) -> list[Job]:
        if _work(draft) > BATCH_WORK or any(len(email.content) > LARGE_MESSAGE_BYTES for email in draft.emails):
            async with self._large_turns.of(draft.account_id), self._large_room:
                result = await self._store_alone(draft)
        else:
            result = await self._batches.submit(draft.account_id, draft)
        if isinstance(result, SendyError):
            raise result
        self._queue.wake_relay()
        return result

    async def _review_together(self, drafts: list[Draft]) -> list[Row]:
        async with self._small_room:
            return [await store.review(self._db, drafts)] * len(drafts)

    async def _store_together(self, drafts: Sequence[Draft]) -> Sequence[Result]:
        """Stores all or none. Then it leaves out those that are refused or, if each would pass alone, tries halves."""
        jobs = [_new_jobs(draft) for draft in drafts]
        try:
            async with self._small_room:
                bodies = [SealedBody(self._queue.sealer, email.content) for draft in drafts for email in draft.emails]
                facts = await store.enqueue(self._db, drafts, [job for each in jobs for job in each], bodies)
                if facts["stored"]:
                    return [_as_stored(each, facts) for each in jobs]
                refusals = [policy.refusal(draft, facts) for draft in drafts]
                if refusals == [None]:
                    return [await self._store_alone(drafts[0])]
        except SendyError as error:
            if len(drafts) == 1 or not isinstance(error, BadRecord):
                return [error] * len(drafts)
            refusals = [None] * len(drafts)
        rest = [draft for draft, refusal in zip(drafts, refusals, strict=True) if not refusal]
        middle = 0 if any(refusals) else len(rest) // 2
        parts = filter(None, (rest[:middle], rest[middle:]))
        results = iter([result for part in parts for result in await self._store_together(part)])
        return [refusal or next(results) for refusal in refusals]

    async def _store_alone(self, draft: Draft) -> Result:
        """In a transaction, which can take any size, and the event for a fall in credits."""
        for _ in range(MAX_TRIES):
            facts = await store.review(self._db, [draft])
            if refusal := policy.refusal(draft, facts):
                return refusal
            jobs, stop_count = _new_jobs(draft), facts["stop_count"]
            first = next(job_store.chunks(jobs))
            async with self._db.transaction(LARGE_SECONDS) as tx:
                await copy_bodies(
                    tx, ((each.id, SealedBody(self._queue.sealer, each.content)) for each in draft.emails)
                )
                await job_store.insert(tx, jobs[len(first) :], stop_count)
                # Last, since it locks the balance.
                facts = await store.enqueue(tx, [draft], first, (), stop_count=stop_count)
                if not facts["stored"]:
                    raise Rollback
                await warn_if_fallen(tx, facts, len(jobs))
                return _as_stored(jobs, facts)
        return unavailable("The account kept changing while this was being stored")


def _work(draft: Draft) -> int:
    """The tags and the sender count once for each job, since every event carries them."""
    size_bytes = sum(
        len(email.content) + (len(email.tags_json) + len(email.sender)) * len(email.recipients)
        for email in draft.emails
    )
    return draft.job_count + size_bytes // BYTES_PER_WORK


def _as_stored(jobs: list[Job], facts: Row) -> list[Job]:
    for job in jobs:
        job.next_attempt_at = max(job.scheduled_at or facts["now"], facts["now"])
    return jobs


def _new_jobs(draft: Draft) -> list[Job]:
    jobs = [
        Job(
            id=job_id,
            email_id=email.id,
            account_id=draft.account_id,
            recipient=recipient.text,
            size_bytes=len(email.content),
            sender=email.sender,
            domain=email.domain,
            envelope_sender=email.envelope_sender,
            subject=email.subject,
            message_id=email.message_id,
            idempotency_key=draft.key,
            tags_json=email.tags_json,
            request_id=draft.request_id,
            scheduled_at=email.scheduled_at,
            stream=email.stream,
            template=email.template,
            template_version=email.template_version,
            resend_of=email.resend_of,
            key_space=draft.key_space,
            keyed_fingerprint=draft.keyed_fingerprint,
            api_key_id=draft.api_key_id or None,
            to_count=email.to_count,
            expires_at=email.expires_at,
            created_at=draft.created_at,
            updated_at=draft.created_at,
            read_at=draft.created_at,
        )
        for email in draft.emails
        for job_id, recipient in zip(email.job_ids, email.recipients, strict=True)
    ]
    for job in jobs:
        lifecycle.enqueue(job)
    return jobs
