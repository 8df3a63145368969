"""The SQL that reads, locks and changes jobs. Rows are locked in id order, or skipped when taken."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

from sendy_common.addresses import address_key
from sendy_common.database import Queries, Row, columns
from sendy_intake.jobs.lifecycle import Event, Job
from sendy_intake.jobs.views import published_event

BATCH_JOBS = 1000

SELECT_JOB = """
    SELECT j.id, j.email_id, j.account_id, j.recipient, j.size_bytes,
        e.sender, e.domain, e.envelope_sender, e.subject, e.message_id, e.idempotency_key, e.tags,
        e.request_id, e.scheduled_at, j.expires_at, j.created_at, j.updated_at, clock_timestamp(),
        j.status, j.delivery_status, j.attempts, j.sequence, j.error_code, j.error_message,
        j.accepted_late, j.lease_token, j.lease_expires_at, j.next_attempt_at, j.ended_at
"""
# OFFSET 0 keeps the planner from reordering the join, so the job is always found first.
WITH_EMAIL = "j CROSS JOIN LATERAL (SELECT * FROM emails WHERE emails.id = j.email_id OFFSET 0) e"

# Every write to a job starts with this, so that no change can go without its events.
_WITH_EVENTS = """
    WITH timeline AS (
        INSERT INTO job_events SELECT * FROM unnest(
            $1::uuid[], $2::integer[], $3::uuid[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[],
            $9::text[], $10::text[], $11::timestamptz[])
    ), published AS (
        INSERT INTO outbox (size, events) SELECT count(*), array_agg(event ORDER BY position)
        FROM unnest($12::bytea[]) WITH ORDINALITY AS e (event, position)
        GROUP BY (position - 1) / 100 ORDER BY (position - 1) / 100
    )
"""
_FIXED = attrgetter(
    "id", "email_id", "account_id", "recipient", "size_bytes", "next_attempt_at", "expires_at", "created_at"
)
_STATE = attrgetter(
    "id",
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


def as_jobs(rows: Iterable[Row]) -> list[Job]:
    return [Job(*row) for row in rows]


def _event_arguments(jobs: Sequence[Job]) -> list[Sequence[Any]]:
    events = [event for job in jobs for event in job.unsaved_events]
    payloads = [published_event(job, event).SerializeToString() for job in jobs for event in job.unsaved_events]
    return [*columns(events, len(Event._fields)), payloads]


async def insert(db: Queries, jobs: Sequence[Job]) -> None:
    rows = ((*_FIXED(job), address_key(job.recipient)) for job in jobs)
    await db.execute(
        f"""{_WITH_EVENTS}
        INSERT INTO jobs (id, email_id, account_id, recipient, size_bytes,
            next_attempt_at, expires_at, created_at, updated_at, recipient_key)
        SELECT * FROM unnest($13::uuid[], $14::uuid[], $15::uuid[], $16::text[], $17::integer[],
            $18::timestamptz[], $19::timestamptz[], $20::timestamptz[], $20::timestamptz[], $21::text[])
        """,
        *_event_arguments(jobs),
        *columns(rows, 9),
    )


async def save(db: Queries, jobs: Iterable[Job]) -> None:
    """Writes those of the locked jobs that have changed."""
    changed = [job for job in jobs if job.unsaved_events]
    if changed:
        await db.execute(
            f"""{_WITH_EVENTS}
            UPDATE jobs j SET (status, delivery_status, attempts, sequence, error_code, error_message,
                    accepted_late, lease_token, lease_expires_at, next_attempt_at, updated_at, ended_at)
                = (c.status, c.delivery_status, c.attempts, c.sequence, c.error_code, c.error_message,
                    c.accepted_late, c.lease_token, c.lease_expires_at, c.next_attempt_at, c.updated_at, c.ended_at)
            FROM unnest($13::uuid[], $14::text[], $15::text[], $16::integer[], $17::integer[], $18::text[],
                    $19::text[], $20::boolean[], $21::uuid[], $22::timestamptz[], $23::timestamptz[],
                    $24::timestamptz[], $25::timestamptz[])
                AS c (id, status, delivery_status, attempts, sequence, error_code, error_message,
                    accepted_late, lease_token, lease_expires_at, next_attempt_at, updated_at, ended_at)
            WHERE j.id = c.id
            """,
            *_event_arguments(changed),
            *columns(map(_STATE, changed), 13),
        )


async def get(db: Queries, job_ids: Sequence[str]) -> list[Job]:
    """In the order asked, leaving out any that do not exist."""
    rows = await db.fetch(f"{SELECT_JOB} FROM jobs {WITH_EMAIL} WHERE j.id = ANY($1)", job_ids)
    found = {job.id: job for job in as_jobs(rows)}
    return [found[job_id] for job_id in job_ids if job_id in found]


async def find_ended(db: Queries, job_ids: Sequence[str]) -> list[Row]:
    return await db.fetch(
        """
        SELECT id AS job_id, account_id, status = 'accepted' AS accepted, ended_at
        FROM jobs WHERE id = ANY($1) AND ended_at IS NOT NULL
        """,
        job_ids,
    )


async def job_ids_of_email(db: Queries, email_id: str) -> list[str]:
    return await db.fetchval("SELECT job_ids FROM emails WHERE id = $1", email_id) or []


async def lock(db: Queries, job_ids: Sequence[str]) -> list[Job]:
    locked = "SELECT * FROM jobs WHERE id = ANY($1) ORDER BY id FOR UPDATE"
    return as_jobs(await db.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", job_ids))


async def lock_due(db: Queries, limit: int, max_size_bytes: int) -> list[Job]:
    """Shares the limit evenly among the accounts that have due jobs, by lot if they outnumber it."""
    rows = await db.fetch(
        f"""
        WITH RECURSIVE heads AS (
            -- Hops along the index from one account's first job to the next account's.
            (SELECT account_id, next_attempt_at FROM jobs WHERE status = 'queued' ORDER BY 1, 2 LIMIT 1)
            UNION ALL
            SELECT next.* FROM heads, LATERAL (
                SELECT account_id, next_attempt_at FROM jobs
                WHERE status = 'queued' AND account_id > heads.account_id ORDER BY 1, 2 LIMIT 1
            ) next
        ), turns AS MATERIALIZED (
            SELECT * FROM heads
            WHERE next_attempt_at <= now() AND NOT (SELECT paused FROM accounts WHERE id = account_id)
            ORDER BY random() LIMIT $1
        )
        {SELECT_JOB} FROM turns, LATERAL (
            SELECT * FROM jobs
            WHERE status = 'queued' AND account_id = turns.account_id AND size_bytes <= $2
                AND next_attempt_at BETWEEN turns.next_attempt_at AND now()
            ORDER BY next_attempt_at LIMIT $1 / (SELECT count(*) FROM turns)
            FOR UPDATE SKIP LOCKED
        ) {WITH_EMAIL}
        """,
        limit,
        max_size_bytes,
    )
    return as_jobs(rows)


async def lock_abandoned(db: Queries) -> list[Job]:
    locked = """SELECT * FROM jobs WHERE status = 'processing' AND lease_expires_at < now()
        ORDER BY lease_expires_at LIMIT $1 FOR UPDATE SKIP LOCKED"""
    return as_jobs(await db.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", BATCH_JOBS))


async def lock_expired(db: Queries) -> list[Job]:
    locked = """SELECT * FROM jobs WHERE status = 'queued' AND expires_at <= now()
        ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED"""
    return as_jobs(await db.fetch(f"{SELECT_JOB} FROM ({locked}) {WITH_EMAIL}", BATCH_JOBS))


async def find_stopped(db: Queries, account_id: str, domain: str | None, stopped_at: datetime) -> list[str]:
    rows = await db.fetch(
        """
        SELECT id FROM jobs j
        WHERE status = 'queued' AND account_id = $1 AND updated_at <= $3
            AND ($2::text IS NULL OR $2 = (SELECT domain FROM emails WHERE emails.id = j.email_id))
        ORDER BY next_attempt_at LIMIT $4
        """,
        account_id,
        domain,
        stopped_at,
        BATCH_JOBS,
    )
    return [row["id"] for row in rows]


async def count_queued(db: Queries, account_id: str) -> int:
    return int(await db.fetchval("SELECT count(*) FROM jobs WHERE status = 'queued' AND account_id = $1", account_id))


async def extend_leases(db: Queries, leases: Iterable[tuple[str, str]], lease: timedelta) -> list[Row]:
    return await db.fetch(
        """
        UPDATE jobs SET lease_expires_at = now() + $3
        WHERE id = ANY(ARRAY(
            SELECT j.id FROM unnest($1::uuid[], $2::uuid[]) AS held (id, token)
            JOIN jobs j ON j.id = held.id AND j.lease_token = held.token
            ORDER BY j.id FOR UPDATE OF j))
        RETURNING id AS job_id, lease_token AS token
        """,
        *columns(leases, 2),
        lease,
    )


async def read_bodies(db: Queries, email_ids: Iterable[str]) -> dict[str, bytes]:
    rows = await db.fetch("SELECT email_id, content FROM bodies WHERE email_id = ANY($1)", list(set(email_ids)))
    return {row["email_id"]: row["content"] for row in rows}


async def read_body_chunk(db: Queries, email_id: str, offset: int, length: int) -> bytes | None:
    chunk: bytes | None = await db.fetchval(
        "SELECT substring(content FROM $2::integer + 1 FOR $3) FROM bodies WHERE email_id = $1",
        email_id,
        offset,
        length,
    )
    return chunk


async def add_stop(db: Queries, stop_id: str, account_id: str, domain: str | None) -> None:
    await db.execute("INSERT INTO stops (id, account_id, domain) VALUES ($1, $2, $3)", stop_id, account_id, domain)


async def list_stops(db: Queries) -> list[Row]:
    return await db.fetch("SELECT * FROM stops ORDER BY id")


async def delete_stop(db: Queries, stop_id: str) -> None:
    await db.execute("DELETE FROM stops WHERE id = $1", stop_id)
