"""The one rule of erasure, over an email and all that was copied from it.

The jobs that are named lose their recipient, and are canceled if they are queued. Their email loses every text that
its sender chose, and all its jobs lose what providers said, since any of that may name the person. The same goes from
events that are not yet published. Ids, statuses and times stay, and so does enough to match a replay.

Another recipient's unfinished job still gets the message. `finish_erasures` takes the body once that job has ended.
Webhooks follows the list of erased emails, and applies the rule to its own copies.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import NamedTuple

from prometheus_client import Counter

from sendy_common.db.database import Database, Queries, Row
from sendy_common.events.erasing import blank_set_aside, blanked_if_erased
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events, tables
from sendy_intake.jobs import lifecycle, store
from sendy_intake.jobs.queue import Queue
from sendy_intake.retention import erasure_store

BATCH_JOBS = 100  # few, since reports on all the jobs of their emails wait for its locks
OUTBOX_ROWS = 50
# An event is written as its job changes. This allows for a replica whose clock is wrong.
WRITTEN_WITHIN = timedelta(hours=1)

ERASED = Counter("sendy_jobs_erased", "Jobs that lost their recipient to an erasure.")


async def erase_jobs(
    queue: Queue, job_ids: Sequence[str], by: Caller | None, *, related_job_ids: Sequence[str] = ()
) -> int:
    """Erases any number of jobs with their emails, and returns how many still had a recipient. Safe to repeat.

    `related_job_ids` lose only their emails. `by` is None for Sendy itself.
    """
    named, erased = [*job_ids, *related_job_ids], 0
    for start in range(0, len(named), BATCH_JOBS):
        end = start + BATCH_JOBS
        email_ids = await erasure_store.emails_of(queue.db, named[start:end])
        erased += await _erase(queue, email_ids, job_ids[start:end], by)
    return erased


async def finish_erasures(db: Database) -> bool:
    if not (email_ids := await erasure_store.unfinished(db, BATCH_JOBS)):
        return False
    async with db.transaction() as tx:
        jobs = await erasure_store.lock_jobs_of(tx, email_ids)
        await erasure_store.erase_emails(tx, email_ids, _still_to_send(jobs))
    await _erase_copies(db, email_ids, jobs)
    return len(email_ids) == BATCH_JOBS


class Erased(NamedTuple):
    email_ids: set[str]
    jobs: list[Row]  # all of those emails
    losing_ids: set[str]  # those that still had their recipient


async def erase_stored(tx: Queries, email_ids: Collection[str], job_ids: Sequence[str]) -> Erased:
    """The part that is one transaction. A job in mid-attempt is canceled if it comes back to the queue."""
    jobs = await erasure_store.lock_jobs_of(tx, email_ids)
    losing = [job for job in await store.lock(tx, job_ids) if job.recipient]
    done = await erasure_store.already_erased(tx, email_ids) - {job.email_id for job in losing}
    if not (email_ids := set(email_ids) - done):
        return Erased(set(), [], set())
    losing_ids = {job.id for job in losing}
    jobs = [job for job in jobs if job["email_id"] in email_ids]
    for each in jobs:
        each["keeps_recipient"] &= each["id"] not in losing_ids
    await erasure_store.erase_recipients(tx, list(losing_ids))
    await erasure_store.erase_emails(tx, email_ids, _still_to_send(jobs))
    await erasure_store.begin(tx, email_ids)
    # Read again, so that the events of the cancellations carry nothing that was erased.
    queued = await store.lock(tx, [job.id for job in losing if job.status == "queued"])
    for job in queued:
        lifecycle.cancel(job)
    await store.save(tx, queued)
    return Erased(email_ids, jobs, losing_ids)


async def _erase(queue: Queue, email_ids: Collection[str], job_ids: Sequence[str], by: Caller | None) -> int:
    async with queue.db.transaction() as tx:
        email_ids, jobs, losing_ids = await erase_stored(tx, email_ids, job_ids)
        await _announce(tx, jobs, losing_ids, by)
    if email_ids:
        ERASED.inc(len(losing_ids))
        await _erase_copies(queue.db, email_ids, jobs)
        queue.wake_relay()
    return len(losing_ids)


def _still_to_send(jobs: Sequence[Row]) -> set[str]:
    return {job["email_id"] for job in jobs if job["keeps_recipient"] and _is_unfinished(job)}


def _is_unfinished(job: Row) -> bool:
    return job["status"] in ("queued", "processing")


async def _announce(tx: Queries, jobs: Sequence[Row], losing_ids: Collection[str], by: Caller | None) -> None:
    by_account = defaultdict(list)
    for job in jobs:
        by_account[job["account_id"]].append(job)
    for account_id, own in by_account.items():
        parts = [own[at : at + account_events.MAX_JOB_IDS] for at in range(0, len(own), account_events.MAX_JOB_IDS)]
        facts = [
            {
                "job_ids": [job["id"] for job in part if job["id"] in losing_ids],
                "related_job_ids": [job["id"] for job in part if job["keeps_recipient"]],
            }
            for part in parts
        ]
        await account_events.record_each(tx, "address.erased", account_id, by, facts)


async def _erase_copies(db: Database, email_ids: Collection[str], jobs: Sequence[Row]) -> None:
    """Outside the erasure's transaction, since the outbox is long while Kafka is away."""
    erased = {job["id"]: job["keeps_recipient"] for job in jobs}
    account_ids = {job["account_id"] for job in jobs}
    written_before, after_id = max(job["updated_at"] for job in jobs) + WRITTEN_WITHIN, 0
    while True:
        async with db.transaction() as tx:
            rows = await erasure_store.lock_unpublished(tx, account_ids, written_before, after_id, OUTBOX_ROWS)
            for row in rows:
                if (events := [blanked_if_erased(event, erased) for event in row["events"]]) != row["events"]:
                    await erasure_store.replace_unpublished(tx, row["id"], events)
        if len(rows) < OUTBOX_ROWS:
            break
        after_id = rows[-1]["id"]
    await blank_set_aside(db, tables.set_aside_events, erased)
    await erasure_store.set_stages(db, email_ids, {job["email_id"] for job in jobs if _is_unfinished(job)})
