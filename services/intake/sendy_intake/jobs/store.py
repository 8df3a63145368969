"""The SQL that reads, locks and changes jobs. Rows are locked in id order, or skipped when taken."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select, update

from sendy_common.db.database import Blobs, Queries, Row, records
from sendy_common.fields.addresses import address_key
from sendy_intake import tables
from sendy_intake.credits import store as credit_store
from sendy_intake.jobs.events import outbox_rows
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.metrics import count_endings

BATCH_JOBS = 1000
# A job that has had this many sits out its delay, in case it is what brings its provider down each time.
MAX_RESUMED_ATTEMPTS = 100
# One statement's worth. The event loop serves others between statements.
CHUNK_JOBS = 500
CHUNK_CHARACTERS = 500_000  # of the texts that each event repeats

JOB_COLUMNS = """id, email_id, account_id, stream, api_key_id, recipient, size_bytes, expires_at, created_at,
    stops_before, updated_at, status, delivery_status, attempts, sequence, error_code, error_message, error_cause,
    accepted_late, lease_token, lease_expires_at, next_attempt_at, ended_at,
    opened_at, clicked_at,
    spared_attempts, unclear_refusals, first_unclear_at, waits_for"""
SELECT_JOB = f"""
    SELECT {", ".join(f"j.{column.strip()}" for column in JOB_COLUMNS.split(","))},
        e.domain, e.envelope_sender, e.message_id, e.idempotency_key, e.request_id, e.scheduled_at, e.to_count,
        e.template, e.template_version, e.resend_of,
        e.sender, e.subject, e.tags::text AS tags_json, clock_timestamp() AS read_at
"""
# OFFSET 0 keeps the planner from reordering the join, so the job is always found first.
WITH_EMAIL = """j CROSS JOIN LATERAL (
    SELECT sender, domain, envelope_sender, subject, message_id, idempotency_key, tags, request_id, scheduled_at,
        to_count, template, template_version, resend_of
    FROM emails WHERE emails.id = j.email_id OFFSET 0) e"""

_FIXED = ("id", "email_id", "account_id", "stream", "api_key_id", "recipient", "size_bytes", "expires_at", "created_at")
_STATE = (
    "status",
    "delivery_status",
    "attempts",
    "spared_attempts",
    "unclear_refusals",
    "first_unclear_at",
    "waits_for",
    "sequence",
    "error_code",
    "error_message",
    "error_cause",
    "accepted_late",
    "lease_token",
    "lease_expires_at",
    "next_attempt_at",
    "updated_at",
    "ended_at",
    "opened_at",
    "clicked_at",
)
_NEW = (*_FIXED, "updated_at")


def _events(condition: str) -> str:
    """Every write to a job has these two `WITH` queries, so that no change can go without its events."""
    return f"""
        timeline AS (
            INSERT INTO job_events (job_id, sequence, id, type, status, delivery_status, error_code, error_message,
                provider, detail, time)
            SELECT job_id, sequence, id, type, status, delivery_status, error_code, error_message,
                provider, detail, time
            FROM json_populate_recordset(NULL::job_events, $1) WHERE {condition}
        ), published AS (
            INSERT INTO outbox (account_id, event_count, events)
            SELECT account_id, size, ($3::bytea[])[first:first + size - 1]
            FROM json_to_recordset($2) AS r (account_id uuid, first integer, size integer)
            WHERE {condition} ORDER BY first
        )"""


def inserting(condition: str, stops_before: str) -> str:
    """`WITH` queries that add jobs if the condition is true. Their `$1` to `$4` are `insert_arguments`.

    A job is due by the database's clock, so that a replica whose own is fast delays none.
    """
    return f"""{_events(condition)}, added AS (
            INSERT INTO jobs ({", ".join(_NEW)}, recipient_key, next_attempt_at, stops_before)
            SELECT {", ".join(_NEW)}, recipient_key, greatest(next_attempt_at, now()), {stops_before}
            FROM json_populate_recordset(NULL::jobs, $4) WHERE {condition}
        )"""


_INSERT = f"WITH {inserting('true', '$5::integer')} SELECT"
_UPDATE = f"""WITH {_events("true")}
    UPDATE jobs j SET {", ".join(f"{column} = changed.{column}" for column in _STATE)}
    FROM json_populate_recordset(NULL::jobs, $4) changed WHERE j.id = changed.id
"""


def as_jobs(rows: Sequence[Row]) -> list[Job]:
    # Python matches keywords by identity first, and only then compares each with every parameter's name.
    names = [sys.intern(name) for name in rows[0]] if rows else []
    return [Job(**dict(zip(names, row.values(), strict=True))) for row in rows]


def chunks(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    chunk: list[Job] = []
    characters = 0
    for job in jobs:
        chunk.append(job)
        characters += len(job.tags_json) + len(job.sender)
        if len(chunk) == CHUNK_JOBS or characters > CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _event_arguments(jobs: Sequence[Job]) -> tuple[Any, ...]:
    rows, payloads = [], Blobs()
    for row in outbox_rows(jobs):
        rows.append({"account_id": row.account_id, "first": len(payloads) + 1, "size": len(row.events)})
        payloads += row.events
    return records(event for job in jobs for event in job.unsaved_events), records(rows), payloads


def _values(job: Job, names: Iterable[str]) -> Row:
    return {name: getattr(job, name) for name in names}


def insert_arguments(jobs: Sequence[Job]) -> tuple[Any, ...]:
    rows = (
        _values(job, _NEW) | {"recipient_key": address_key(job.recipient), "next_attempt_at": job.scheduled_at}
        for job in jobs
    )
    return *_event_arguments(jobs), records(rows)


async def insert(tx: Queries, jobs: Iterable[Job], stops_before: int) -> None:
    for chunk in chunks(jobs):
        await tx.execute(_INSERT, *insert_arguments(chunk), stops_before)


async def save(tx: Queries, jobs: Sequence[Job]) -> None:
    """Writes those of the locked jobs that have changed. A job that fails gives its credit back, which locks its
    account's balance, so this should come last in a transaction."""
    for chunk in chunks(job for job in jobs if job.unsaved_events):
        await tx.execute(_UPDATE, *_event_arguments(chunk), records(_values(job, ("id", *_STATE)) for job in chunk))
    if failed := Counter(job.account_id for job in jobs for event in job.unsaved_events if event.type == "job.failed"):
        await credit_store.give_back(tx, failed)
    count_endings(jobs)


async def save_unpublished(tx: Queries, jobs: Sequence[Job]) -> None:
    """For a repair, which has these events from Kafka, and settles the credits itself."""
    for chunk in chunks(jobs):
        timeline = records(event for job in chunk for event in job.unsaved_events)
        states = records(_values(job, ("id", *_STATE)) for job in chunk)
        await tx.execute(_UPDATE, timeline, records(()), Blobs(), states)


async def get(db: Queries, job_ids: Sequence[str]) -> list[Job]:
    """In the order asked, leaving out any that do not exist."""
    found: dict[str, Job] = {}
    for start in range(0, len(job_ids), CHUNK_JOBS):
        chunk = list(job_ids[start : start + CHUNK_JOBS])
        rows = await db.fetch(f"{SELECT_JOB} FROM jobs {WITH_EMAIL} WHERE j.id = ANY($1)", chunk)
        found.update((job.id, job) for job in as_jobs(rows))
    return [found[job_id] for job_id in job_ids if job_id in found]


async def job_ids_of_email(db: Queries, email_id: str) -> list[str]:
    return await db.fetchval(select(tables.emails.c.job_ids).where(tables.emails.c.id == email_id)) or []


async def lock(tx: Queries, job_ids: Sequence[str]) -> list[Job]:
    locked = f"SELECT {JOB_COLUMNS} FROM jobs WHERE id = ANY($1) ORDER BY id FOR UPDATE"
    return as_jobs(await tx.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", list(job_ids)))


async def lock_abandoned(tx: Queries) -> list[Job]:
    locked = f"""SELECT {JOB_COLUMNS} FROM jobs WHERE status = 'processing' AND lease_expires_at < now()
        ORDER BY lease_expires_at LIMIT $1 FOR UPDATE SKIP LOCKED"""
    return as_jobs(await tx.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", BATCH_JOBS))


async def lock_expired(tx: Queries) -> list[Job]:
    locked = f"""SELECT {JOB_COLUMNS} FROM jobs WHERE status = 'queued' AND expires_at <= now()
        ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED"""
    return as_jobs(await tx.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", BATCH_JOBS))


async def lock_waiting_for(tx: Queries, name: str) -> list[Job]:
    locked = f"""SELECT {JOB_COLUMNS} FROM jobs
        WHERE waits_for IS NOT NULL AND next_attempt_at > now() AND $2 = ANY(waits_for) AND attempts < $3
        ORDER BY next_attempt_at LIMIT $1 FOR UPDATE SKIP LOCKED"""
    rows = await tx.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", CHUNK_JOBS, name, MAX_RESUMED_ATTEMPTS)
    return as_jobs(rows)


async def extend_leases(
    db: Queries, leases: Iterable[tuple[str, str]], lease: timedelta, longest_attempt: timedelta
) -> list[Row]:
    return await db.fetch(
        """
        UPDATE jobs SET lease_expires_at = now() + $2
        WHERE id = ANY(ARRAY(
            SELECT j.id FROM json_to_recordset($1) AS lease (id uuid, token uuid)
            JOIN jobs j ON j.id = lease.id AND j.lease_token = lease.token AND j.updated_at > now() - $3::interval
            ORDER BY j.id FOR UPDATE OF j))
        RETURNING id AS job_id, lease_token AS token
        """,
        records({"id": job_id, "token": token} for job_id, token in leases),
        lease,
        longest_attempt,
    )


async def set_scheduled_at(tx: Queries, email_id: str, at: datetime, new_date: datetime | None) -> None:
    moved = update(tables.emails).where(tables.emails.c.id == email_id).values(scheduled_at=at)
    await tx.execute(moved.values(redated_to=new_date) if new_date else moved)
