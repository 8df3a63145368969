"""Runs the steps of many submissions in batches, and gives each account its turn.

A large submission goes through each step alone, so that no small one waits for it.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from sendy.billing.v1 import internal_pb2 as billing_pb
from sendy_common.db.database import Row
from sendy_common.fairness.batcher import Batcher
from sendy_common.fairness.quotas import Turns
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.rpc.call_streams import Call
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.submissions import store
from sendy_intake.submissions.commit import Committed, commit
from sendy_intake.submissions.store import Claim
from sendy_intake.submissions.undo import BILLING_SECONDS, Undo

BATCH_WORK = 500
BYTES_PER_WORK = 16 * 1024  # as costly to store as one job
LARGE_AT_A_TIME = 3
LARGE_COMMIT_SECONDS = 25
MAX_GATHER_SECONDS = 0.05
# gRPC hands over a flood of calls one by one, so after a batch of this many, the next waits for a lull in them.
FLOOD_CALLS = 6
LULL_SECONDS = 0.002
MAX_LULL_WAITS = 10


class Steps:
    def __init__(
        self, queue: Queue, reserve: Call[billing_pb.ReserveRequest, billing_pb.ReserveResponse], undo: Undo
    ) -> None:
        self._queue = queue
        self._db = queue.db.send_path
        self._call_reserve = reserve
        batched = partial(Batcher, account_of=_account, max_batch_weight=BATCH_WORK, max_waiting_weight=100_000)
        self._claims = batched(self._claim, weigh=_job_count, ready=self._gather_claims)
        self._reservations = batched(self._reserve, weigh=_job_count)
        self._commits = batched(partial(commit, queue), weigh=_work)
        self._releases = Batcher(undo.release)
        self._finishing: dict[str, asyncio.Future[None]] = {}  # by submission id
        self._last_batch: list[asyncio.Future[None]] = []
        self._in_flood = False
        self._statement_turns = Turns(1)
        self._large_turns = Turns(1)
        self._large_room = asyncio.Semaphore(LARGE_AT_A_TIME)

    @asynccontextmanager
    async def claim(self, claim: Claim) -> AsyncIterator[Row]:
        """Gives what the claim's statement found. The later steps belong inside."""
        self._finishing[claim.submission_id] = asyncio.get_running_loop().create_future()
        try:
            yield await self._claims.submit(claim)
        finally:
            self._finishing.pop(claim.submission_id).set_result(None)

    async def reserve(self, claim: Claim) -> int:
        if not _is_large(claim):
            return await self._reservations.submit(claim)
        async with self._alone(claim):
            [result] = await self._reserve([claim])
            return result

    async def commit(self, claim: Claim) -> Committed:
        if not _is_large(claim):
            return await self._commits.submit(claim)
        async with self._alone(claim):
            [result] = await commit(self._queue, [claim], LARGE_COMMIT_SECONDS)
            return result

    async def abort(self, claim: Claim) -> bool:
        """False if a twin has committed it, or undone it."""
        async with self._statement_turns.of(_account(claim)):
            return bool(await store.abort(self._db, [claim.submission_id]))

    async def release(self, account_id: str, aborted_id: str) -> None:
        await self._releases.submit(billing_pb.Reservation(submission_id=aborted_id, account_id=account_id))

    async def spend_rate(self, claim: Claim, bulk_streams: Sequence[str]) -> bool:
        bulk_jobs = sum(len(email.recipients) for email in claim.draft.emails if email.stream in bulk_streams)
        async with self._statement_turns.of(_account(claim)):
            return await store.spend_rate(self._db, _account(claim), _job_count(claim) - bulk_jobs, bulk_jobs)

    async def read_jobs(self, account_id: str, job_ids: Sequence[str]) -> list[Job]:
        async with self._statement_turns.of(account_id):
            return await job_store.get(self._db, job_ids)

    @asynccontextmanager
    async def _alone(self, claim: Claim) -> AsyncIterator[None]:
        async with self._large_turns.of(_account(claim)), self._large_room:
            yield

    async def _claim(self, claims: list[Claim]) -> list[Row]:
        self._last_batch = [self._finishing[each.submission_id] for each in claims if not _is_large(each)]
        self._in_flood = sum(each.draft.key_space == "api" for each in claims) >= FLOOD_CALLS
        return await store.claim(self._db, claims)

    async def _gather_claims(self) -> None:
        """Claiming is the quickest step. Left to run ahead, it would cut the work into tiny batches."""
        if unfinished := [each for each in self._last_batch if not each.done()]:
            await asyncio.wait(unfinished, timeout=MAX_GATHER_SECONDS)
        for _ in range(MAX_LULL_WAITS if self._in_flood else 0):
            in_hand = len(self._finishing)
            await asyncio.sleep(LULL_SECONDS)
            if len(self._finishing) <= in_hand:
                break

    async def _reserve(self, claims: list[Claim]) -> Sequence[int]:
        reservations = [
            billing_pb.Reservation(
                submission_id=claim.submission_id,
                account_id=claim.draft.account_id,
                job_ids=claim.job_ids,
                request_id=claim.draft.request_id,
            )
            for claim in claims
        ]
        request = billing_pb.ReserveRequest(reservations=reservations)
        return (await self._call_reserve(request, timeout=BILLING_SECONDS)).results


def _account(claim: Claim) -> str:
    return claim.draft.account_id


def _job_count(claim: Claim) -> int:
    return len(claim.job_ids)


def _work(claim: Claim) -> int:
    """The tags and the sender count once for each job, since every event carries them."""
    size_bytes = sum(
        len(email.content) + (len(email.tags_json) + len(email.sender)) * len(email.recipients)
        for email in claim.draft.emails
    )
    return len(claim.job_ids) + size_bytes // BYTES_PER_WORK


def _is_large(claim: Claim) -> bool:
    return _work(claim) > BATCH_WORK or any(len(email.content) > LARGE_MESSAGE_BYTES for email in claim.draft.emails)
