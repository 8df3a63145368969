"""The SQL that reads, locks and changes jobs. Rows are locked in id order, or skipped when taken."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, delete, func, select, tuple_, update
from sqlalchemy import insert as insert_into

from sendy_common.db.database import Blobs, Queries, Row, records
from sendy_common.fields.addresses import address_key
from sendy_intake import tables
from sendy_intake.jobs.events import outbox_rows
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.senders_store import email_went_with

BATCH_JOBS = 1000
# One statement's worth. The event loop serves others between statements.
CHUNK_JOBS = 500
CHUNK_CHARACTERS = 500_000  # of the texts that each event repeats

JOB_COLUMNS = """id, email_id, account_id, stream, api_key_id, recipient, size_bytes, expires_at, created_at,
    updated_at, status, delivery_status, attempts, sequence, error_code, error_message, accepted_late, lease_token,
    lease_expires_at, next_attempt_at, ended_at"""
# An email's texts can be long, so they come only with the first of a run of its jobs.
_LONG_TEXTS = ("sender", "subject", "tags_json")
SELECT_JOB = f"""
    SELECT {", ".join(f"j.{column.strip()}" for column in JOB_COLUMNS.split(","))},
        e.domain, e.envelope_sender, e.message_id, e.idempotency_key, e.request_id, e.scheduled_at, e.to_count,
        CASE WHEN lag(j.email_id) OVER () = j.email_id THEN NULL ELSE e.sender END AS sender,
        CASE WHEN lag(j.email_id) OVER () = j.email_id THEN NULL ELSE e.subject END AS subject,
        CASE WHEN lag(j.email_id) OVER () = j.email_id THEN NULL ELSE e.tags::text END AS tags_json,
        clock_timestamp() AS read_at
"""
# OFFSET 0 keeps the planner from reordering the join, so the job is always found first.
WITH_EMAIL = """j CROSS JOIN LATERAL (
    SELECT sender, domain, envelope_sender, subject, message_id, idempotency_key, tags, request_id, scheduled_at,
        to_count
    FROM emails WHERE emails.id = j.email_id OFFSET 0) e"""

_FIXED = ("id", "email_id", "account_id", "stream", "api_key_id", "recipient", "size_bytes", "expires_at", "created_at")
_STATE = (
    "status",
    "delivery_status",
    "attempts",
    "sequence",
    "error_code",
    "error_message",
    "accepted_late",
    "lease_token",
    "lease_expires_at",
    "next_attempt_at",
    "updated_at",
    "ended_at",
)
_NEW = (*_FIXED, "next_attempt_at", "updated_at")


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
            INSERT INTO outbox (account_id, size, events)
            SELECT account_id, size, ($3::bytea[])[first:first + size - 1]
            FROM json_to_recordset($2) AS r (account_id uuid, first integer, size integer)
            WHERE {condition} ORDER BY first
        )"""


def inserting(condition: str) -> str:
    """`WITH` queries that add jobs if the condition holds. Their `$1` to `$4` are `insert_arguments`."""
    return f"""{_events(condition)}, added AS (
            INSERT INTO jobs ({", ".join(_NEW)}, recipient_key)
            SELECT {", ".join(_NEW)}, recipient_key FROM json_populate_recordset(NULL::jobs, $4) WHERE {condition}
        )"""


_INSERT = f"WITH {inserting('true')} SELECT"
_UPDATE = f"""WITH {_events("true")}
    UPDATE jobs j SET {", ".join(f"{column} = changed.{column}" for column in _STATE)}
    FROM json_populate_recordset(NULL::jobs, $4) changed WHERE j.id = changed.id
"""


def as_jobs(rows: Sequence[Row]) -> list[Job]:
    texts = {row["email_id"]: {name: row[name] for name in _LONG_TEXTS} for row in rows if row["sender"] is not None}
    return [Job(**row | texts[row["email_id"]]) for row in rows]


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
    rows = (_values(job, _NEW) | {"recipient_key": address_key(job.recipient)} for job in jobs)
    return *_event_arguments(jobs), records(rows)


async def insert(tx: Queries, jobs: Iterable[Job]) -> None:
    for chunk in chunks(jobs):
        await tx.execute(_INSERT, *insert_arguments(chunk))


async def save(tx: Queries, jobs: Iterable[Job]) -> None:
    """Writes those of the locked jobs that have changed."""
    for chunk in chunks(job for job in jobs if job.unsaved_events):
        await tx.execute(_UPDATE, *_event_arguments(chunk), records(_values(job, ("id", *_STATE)) for job in chunk))


async def get(db: Queries, job_ids: Sequence[str]) -> list[Job]:
    """In the order asked, leaving out any that do not exist."""
    found: dict[str, Job] = {}
    for start in range(0, len(job_ids), CHUNK_JOBS):
        chunk = list(job_ids[start : start + CHUNK_JOBS])
        rows = await db.fetch(f"{SELECT_JOB} FROM jobs {WITH_EMAIL} WHERE j.id = ANY($1)", chunk)
        found.update((job.id, job) for job in as_jobs(rows))
    return [found[job_id] for job_id in job_ids if job_id in found]


async def find_ended(db: Queries, job_ids: Sequence[str]) -> list[Row]:
    return await db.fetch(_endings().where(tables.jobs.c.id.in_(job_ids)))


async def list_ended(db: Queries, after: tuple[datetime, str], until: datetime) -> list[Row]:
    """`after` is an `ended_at` and an id."""
    job = tables.jobs.c
    next_ones = _endings().where(tuple_(job.ended_at, job.id) > after, job.ended_at < until)
    return await db.fetch(next_ones.order_by(job.ended_at, job.id).limit(BATCH_JOBS))


def _endings() -> Select[Any, Any, bool, Any]:
    job = tables.jobs.c
    ended = select(job.id.label("job_id"), job.account_id, (job.status == "accepted").label("accepted"), job.ended_at)
    return ended.where(job.ended_at.is_not(None))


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


async def find_stopped(db: Queries, account_id: str, domain: str | None, stopped_at: datetime) -> list[str]:
    job, email = tables.jobs.c, tables.emails.c
    query = select(job.id).where(job.status == "queued", job.account_id == account_id, job.updated_at <= stopped_at)
    if domain is not None:
        query = query.where(select(email_went_with(domain)).where(email.id == job.email_id).scalar_subquery())
    return [row["id"] for row in await db.fetch(query.order_by(job.next_attempt_at).limit(BATCH_JOBS))]


async def count_queued(db: Queries, account_id: str) -> int:
    job = tables.jobs.c
    return int(await db.fetchval(select(func.count()).where(job.status == "queued", job.account_id == account_id)))


async def extend_leases(
    db: Queries, leases: Iterable[tuple[str, str]], lease: timedelta, longest_attempt: timedelta
) -> list[Row]:
    return await db.fetch(
        """
        UPDATE jobs SET lease_expires_at = now() + $2
        WHERE id = ANY(ARRAY(
            SELECT j.id FROM json_to_recordset($1) AS held (id uuid, token uuid)
            JOIN jobs j ON j.id = held.id AND j.lease_token = held.token AND j.updated_at > now() - $3::interval
            ORDER BY j.id FOR UPDATE OF j))
        RETURNING id AS job_id, lease_token AS token
        """,
        records({"id": job_id, "token": token} for job_id, token in leases),
        lease,
        longest_attempt,
    )


async def set_scheduled_at(tx: Queries, email_id: str, at: datetime) -> None:
    await tx.execute(update(tables.emails).where(tables.emails.c.id == email_id).values(scheduled_at=at))


async def read_bodies(db: Queries, email_ids: Iterable[str]) -> dict[str, bytes]:
    rows = await db.fetch("SELECT email_id, content FROM bodies WHERE email_id = ANY($1)", list(set(email_ids)))
    return {row["email_id"]: row["content"] for row in rows}


async def read_body_chunk(db: Queries, email_id: str, offset: int, length: int) -> bytes | None:
    chunk: bytes | None = await db.fetchval(
        "SELECT substring(content FROM $2::integer + 1 FOR $3::integer) FROM bodies WHERE email_id = $1",
        email_id,
        offset,
        length,
    )
    return chunk


async def add_stop(db: Queries, stop_id: str, account_id: str, domain: str | None) -> None:
    await db.execute(insert_into(tables.stops).values(id=stop_id, account_id=account_id, domain=domain))


async def list_stops(db: Queries) -> list[Row]:
    return await db.fetch("SELECT id, account_id, domain, stopped_at FROM stops ORDER BY id")


async def delete_stop(db: Queries, stop_id: str) -> None:
    await db.execute(delete(tables.stops).where(tables.stops.c.id == stop_id))
