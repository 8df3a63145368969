"""The SQL behind job lists, timelines and queue figures."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sendy_common.database import Queries, Row
from sendy_common.fields import Page, first_id_at
from sendy_intake.jobs.lifecycle import Event, Job
from sendy_intake.jobs.store import SELECT_JOB, WITH_EMAIL, as_jobs

# A job's id is made when its key is claimed, which is never this long before the job itself.
_ID_SLACK = timedelta(hours=1)


@dataclass
class Filters:
    account_id: str = ""
    status: str = ""
    delivery_status: str = ""
    recipient_key: str = ""
    idempotency_key: str = ""
    message_id: str = ""
    tag: tuple[str, str] | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None


async def search(db: Queries, filters: Filters, page: Page) -> list[Job]:
    after, before = filters.created_after, filters.created_before
    of_job = {
        "id < {}": page.before,
        "account_id = {}": filters.account_id,
        "status = {}": filters.status,
        "delivery_status = {}": filters.delivery_status,
        "recipient_key = {}": filters.recipient_key,
        "created_at > {}": after,
        "created_at < {}": before,
        "id >= {}": after and first_id_at(after - _ID_SLACK),
        "id <= {}": before and first_id_at(before + _ID_SLACK),
    }
    tag = filters.tag and json.dumps([{"name": filters.tag[0], "value": filters.tag[1]}])
    of_email = {
        "idempotency_key = {}": filters.idempotency_key,
        "message_id IN ({0}, '<' || {0} || '>')": filters.message_id,
        "tags @> {}::jsonb AND tags <> '[]'": tag,
    }
    arguments: list[Any] = [page.fetch]

    def where(conditions: dict[str, Any]) -> str:
        clauses = []
        for template, value in conditions.items():
            if value:
                arguments.append(value)
                clauses.append(template.format(f"${len(arguments)}"))
        return " AND ".join(clauses)

    job_clauses = where(of_job)
    if email_clauses := where(of_email):
        # Said both ways, so that the planner may start from a rare match or from the newest jobs.
        job_clauses += f""" AND EXISTS (SELECT FROM emails
            WHERE emails.id = jobs.email_id AND jobs.id = ANY(emails.job_ids) AND {email_clauses})"""
    found = f"SELECT * FROM jobs WHERE {job_clauses} ORDER BY id DESC LIMIT $1"
    return as_jobs(await db.fetch(f"{SELECT_JOB} FROM ({found}) {WITH_EMAIL} ORDER BY j.id DESC", *arguments))


async def timeline(db: Queries, job_id: str, before_sequence: int, limit: int) -> list[Event]:
    rows = await db.fetch(
        """
        SELECT job_id, sequence, id, type, status, delivery_status, error_code, error_message, provider, detail, time
        FROM job_events WHERE job_id = $1 AND sequence < $2 ORDER BY sequence DESC LIMIT $3
        """,
        job_id,
        before_sequence,
        limit,
    )
    return [Event(**row) for row in rows]


async def queue_figures(db: Queries) -> Row:
    [figures] = await db.fetch(
        """
        WITH waiting AS (
            SELECT account_id, count(*) AS queued, count(*) FILTER (WHERE next_attempt_at <= now()) AS due,
                min(next_attempt_at) AS first_due_at
            FROM jobs WHERE status = 'queued' GROUP BY 1
        )
        SELECT coalesce(sum(queued), 0)::integer AS queued,
            coalesce(sum(due) FILTER (WHERE NOT paused), 0)::integer AS due,
            greatest(extract(epoch FROM now() - min(first_due_at) FILTER (WHERE NOT paused)), 0)::float8
                AS oldest_due_seconds,
            (SELECT count(*) FROM jobs WHERE status = 'processing') AS processing,
            (SELECT coalesce(sum(size), 0) FROM outbox) AS unpublished_events
        FROM waiting JOIN accounts ON accounts.id = account_id
        """
    )
    return figures
