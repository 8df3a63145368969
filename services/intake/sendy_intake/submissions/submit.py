"""Turns a draft into jobs in three steps: claim the key, reserve the credits, commit.

The steps span two databases, so each can be repeated, and a claim left half done is either joined by a
retry or undone by the sweeper.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from prometheus_client import Counter

from sendy.billing.v1 import internal_pb2 as billing_pb
from sendy.billing.v1.internal_pb2_grpc import HoldServiceStub
from sendy_common.batcher import Batcher
from sendy_common.database import Row
from sendy_common.errors import SendyError, unavailable
from sendy_common.fields import new_id
from sendy_common.limits import LARGE_MESSAGE_BYTES
from sendy_common.logs import log
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.submissions import policy, store
from sendy_intake.submissions.commit import commit
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.store import Claim
from sendy_intake.submissions.undo import BILLING_SECONDS, Undo

# A round ends without an answer only when a twin on another replica, or the sweeper, got in between.
MAX_ROUNDS = 8
MAX_GATHER_SECONDS = 0.05

QUEUED = Counter("sendy_jobs_queued", "Jobs made.")


class Receipt(NamedTuple):
    jobs: list[Job]
    replayed: bool


class Submitter:
    def __init__(self, queue: Queue, billing: HoldServiceStub, undo: Undo) -> None:
        self._db = queue.db.send_path
        self._billing = billing
        self._claims = Batcher(partial(store.claim, self._db), ready=self._last_batch_through, weigh=_job_count)
        self._reservations = Batcher(self._reserve, weigh=_job_count)
        self._commits = Batcher(partial(commit, queue), weigh=_work, max_waiting_weight=100_000)
        self._large_commits = Batcher(partial(commit, queue), max_batch_weight=1)
        self._undos = Batcher(undo.undo)
        self._turns: WeakValueDictionary[tuple[str, str, str], asyncio.Lock] = WeakValueDictionary()
        self._past_claim = 0
        self._none_past_claim = asyncio.Event()

    async def submit(self, draft: Draft) -> Receipt:
        # A caller that hangs up must not leave a claim and its credits for the sweeper.
        return await asyncio.shield(self._submit_in_turn(draft))

    async def _submit_in_turn(self, draft: Draft) -> Receipt:
        # Duplicates in one process go one after another, which spares them the races below.
        turn = asyncio.Lock()
        if draft.key:
            turn = self._turns.setdefault((draft.account_id, draft.key_space, draft.key), turn)
        async with turn:
            for _ in range(MAX_ROUNDS):
                if receipt := await self._round(draft):
                    return receipt
        raise unavailable("Other submissions with this key keep getting in the way")

    async def _round(self, draft: Draft) -> Receipt | None:
        untimely = draft.refusal or policy.time_refusal(draft)
        claim = Claim(draft, new_id(), [new_id() for _ in range(draft.job_count)], timely=not untimely)
        found = await self._claims.submit(claim)
        if found["claimed"]:
            if found["rate_limit"] and not await store.spend_rate(self._db, draft.account_id, draft.job_count):
                return await self._refuse(claim, policy.rate_limited(found["rate_limit"], 1))
            return await self._complete(claim)
        if found["state"]:
            return await self._follow_earlier(draft, found)
        if refusal := untimely or policy.account_refusal(found):
            raise refusal
        return None  # a twin claimed the key while the statement ran

    async def _follow_earlier(self, draft: Draft, earlier: Row) -> Receipt | None:
        if earlier["state"] == "aborted":
            undone = await self._undos.submit(earlier["id"])
            if isinstance(undone, SendyError):
                raise undone
            return None
        same = earlier["fingerprint"] in (draft.fingerprint, *draft.earlier_fingerprints)
        if earlier["state"] == "pending":
            if not same:
                raise unavailable("Another message with this key is being submitted, and may yet be refused")
            return await self._complete(Claim(draft, earlier["id"], earlier["job_ids"]))
        if not same:
            raise policy.conflict(draft, earlier["fingerprint"])
        return Receipt(await job_store.get(self._db, earlier["job_ids"]), replayed=True)

    async def _last_batch_through(self) -> None:
        """Claiming is the quickest step. Left to run ahead, it would cut the work into tiny batches."""
        await asyncio.sleep(0)  # the last batch moves on to its next step
        if self._past_claim:
            self._none_past_claim.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_GATHER_SECONDS):
                    await self._none_past_claim.wait()

    async def _complete(self, claim: Claim) -> Receipt | None:
        if _is_large(claim):  # nobody is to wait for it
            return await self._reserve_and_commit(claim)
        self._past_claim += 1
        try:
            return await self._reserve_and_commit(claim)
        finally:
            self._past_claim -= 1
            if not self._past_claim:
                self._none_past_claim.set()

    async def _reserve_and_commit(self, claim: Claim) -> Receipt | None:
        try:
            held = await self._reservations.submit(claim)
        except Exception:
            # Billing is away and cannot cancel either, so only abort. A retry or the sweeper finishes.
            if await store.abort(self._db, [claim.submission_id]):
                raise
            return None
        if held == billing_pb.RESERVE_RESULT_INSUFFICIENT:
            return await self._refuse(claim, policy.short_of_credit(claim.draft))
        if held == billing_pb.RESERVE_RESULT_CANCELLED:
            await self._undos.submit(claim.submission_id)
            return None

        jobs = await (self._large_commits if _is_large(claim) else self._commits).submit(claim)
        if isinstance(jobs, SendyError):
            return await self._refuse(claim, jobs)
        if jobs is None:
            return None
        QUEUED.inc(len(jobs))
        log.info("queued", account_id=claim.draft.account_id, job_ids=claim.job_ids)
        return Receipt(jobs, replayed=False)

    async def _refuse(self, claim: Claim, refusal: SendyError) -> Receipt | None:
        """Raises, unless a twin committed first. Then the next round replays."""
        if await self._undos.submit(claim.submission_id):
            raise refusal
        return None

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
        return (await self._billing.Reserve(request, timeout=BILLING_SECONDS)).results


def _is_large(claim: Claim) -> bool:
    return any(len(email.content) > LARGE_MESSAGE_BYTES for email in claim.draft.emails)


def _job_count(claim: Claim) -> int:
    return len(claim.job_ids)


def _work(claim: Claim) -> int:
    return len(claim.job_ids) + claim.draft.size_bytes // 16_384
