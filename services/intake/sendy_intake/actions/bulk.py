"""Acts on the jobs that match a filter, one bounded step at a time. The cursor is all that steps share."""

import asyncio
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from sendy_common.db.database import Row
from sendy_common.errors import SendyError
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_common.rpc import auditing
from sendy_common.rpc.auth import Caller
from sendy_intake.actions import store
from sendy_intake.actions.canceling import cancel_jobs
from sendy_intake.actions.resending import Resender
from sendy_intake.jobs import bodies, lifecycle
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.queue import Queue
from sendy_intake.search import search_store
from sendy_intake.search.sources import Filters

STEP_SECONDS = 3  # a step starts no more work after this, which keeps it far inside a caller's timeout
PAGE_JOBS = 1000
# Few at a time, since the account's own sends wait for the same balance.
CHANGE_JOBS = 200
RESEND_JOBS = 50
RESEND_BYTES = 4 * 1024 * 1024

_ABOUT_ONE_JOB = ("invalid_request", "sender_identity_unavailable", "message_too_large")
_ABOUT_ONE_ACCOUNT = ("insufficient_credits", "account_paused", "unauthenticated")


@dataclass
class Step:
    filters: Filters
    caller: Caller
    before: str  # all the matching jobs from this id up have been dealt with; empty once all have
    count: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    refusal: SendyError | None = None  # what stopped it short
    _deadline: float = field(default_factory=lambda: time.monotonic() + STEP_SECONDS)

    @property
    def is_over(self) -> bool:
        return not self.before or self.refusal is not None or time.monotonic() > self._deadline


@dataclass
class Action:
    skip_reason: store.Reason
    jobs_at_a_time: int
    # Takes jobs that had no reason to be skipped, newest first. Returns those that it did not get to.
    apply: Callable[[Step, list[Row]], Awaitable[Sequence[str]]]


async def take_step(queue: Queue, step: Step, action: Action, *, dry_run: bool) -> None:
    while True:
        async with queue.db.search(step.caller.account_id) as tx:
            found = await search_store.search(tx, step.filters, step.before, PAGE_JOBS)
            page = await store.judge(tx, found.job_ids, action.skip_reason, step.caller.domains)
        for part in _parts(page, PAGE_JOBS if dry_run else action.jobs_at_a_time):
            wanted = [job for job in part if not job["reason"]]
            step.count += len(wanted) if dry_run else 0
            left = await action.apply(step, wanted) if wanted and not dry_run else ()
            auditing.concerns(*(job["account_id"] for job in wanted if job["id"] not in left))
            step.before = _just_above(max(left)) if left else part[-1]["id"]
            step.skipped.update(job["reason"] for job in part if job["reason"] and job["id"] >= step.before)
            if left or (step.is_over and part[-1] is not page[-1]):
                return
        if len(page) < PAGE_JOBS:
            step.before = found.stopped_at
        if step.is_over:
            return


def _parts(page: list[Row], size: int) -> Iterator[list[Row]]:
    """Each has up to `size` jobs to act on, with the skipped ones among them."""
    start, wanted = 0, 0
    for end, job in enumerate(page, 1):
        wanted += not job["reason"]
        if wanted == size or end == len(page):
            yield page[start:end]
            start, wanted = end, 0


def _just_above(job_id: str) -> str:
    return str(uuid.UUID(int=uuid.UUID(job_id).int + 1))


def cancel(queue: Queue) -> Action:
    return Action(store.NOT_TO_CANCEL, CHANGE_JOBS, partial(_cancel, queue))


def retry_now(queue: Queue, filters: Filters) -> Action:
    """A job that a repair held back may arrive twice, so it goes only if the filter names its error."""
    return Action(store.not_to_retry(spare_unknown=not filters.error_code), CHANGE_JOBS, partial(_retry_now, queue))


def resend(resender: Resender, filters: Filters) -> Action:
    """What a leaked key sent is likely the thief's, so it is resent only if the filter names that key."""
    reason = store.not_to_resend(spare_leaked=not filters.api_key_id)
    return Action(reason, RESEND_JOBS, partial(_resend, resender))


async def _cancel(queue: Queue, step: Step, wanted: list[Row]) -> Sequence[str]:
    by_account = defaultdict(list)
    for row in wanted:
        by_account[row["account_id"]].append(row["id"])
    for account_id, job_ids in by_account.items():
        canceled = await cancel_jobs(queue, account_id, job_ids)
        step.count += canceled
        step.skipped += Counter(ended=len(job_ids) - canceled)
    return ()


async def _retry_now(queue: Queue, step: Step, wanted: list[Row]) -> Sequence[str]:
    jobs = await queue.change([row["id"] for row in wanted], lifecycle.retry_now)
    moved = sum(bool(job.unsaved_events) for job in jobs)
    step.count += moved
    step.skipped += Counter(already_due=len(jobs) - moved)
    return ()


async def _resend(resender: Resender, step: Step, wanted: list[Row]) -> Sequence[str]:
    jobs = await job_store.get(resender.db, [row["id"] for row in wanted])
    while jobs:
        together = _that_fit(jobs)
        jobs = jobs[len(together) :]
        if (first := together[0]).size_bytes > LARGE_MESSAGE_BYTES:
            contents = {
                first.email_id: await bodies.read(resender.db, resender.sealer, first.email_id, first.size_bytes)
            }
        else:
            contents = await bodies.read_many(resender.db, resender.sealer, (job.email_id for job in together))
        each = (_resend_one(resender, step, job, contents.get(job.email_id, b"")) for job in together)
        refused = [job for job, done in zip(together, await asyncio.gather(*each), strict=True) if not done]
        if refused or step.is_over:
            return [job.id for job in (*refused, *jobs)]
    return ()


def _that_fit(jobs: list[Job]) -> list[Job]:
    """The first few. A large message goes alone."""
    room = RESEND_BYTES
    for index, job in enumerate(jobs):
        room -= RESEND_BYTES + 1 if job.size_bytes > LARGE_MESSAGE_BYTES else job.size_bytes
        if room < 0:
            return jobs[: index or 1]
    return jobs


async def _resend_one(resender: Resender, step: Step, job: Job, content: bytes) -> bool:
    """False if it must stop the step."""
    try:
        receipt = await resender.resend_once(job, content, step.caller)
    except SendyError as error:
        others_go_on = error.name in _ABOUT_ONE_ACCOUNT and not step.filters.account_id
        if content and error.name not in _ABOUT_ONE_JOB and not others_go_on:
            step.refusal = error
            return False
        step.skipped[error.name if content else "content_gone"] += 1
    else:
        step.count += not receipt.replayed
        step.skipped += Counter(already_resent=int(receipt.replayed))
    return True
