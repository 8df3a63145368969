"""The SQL that says why an action leaves a job alone. Each reason is an expression on `jobs`, null if there is none."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, any_, case, exists, func, literal, select
from sqlalchemy.dialects.postgresql import ARRAY

from sendy_common.db.column_types import Id
from sendy_common.db.database import Queries, Row
from sendy_intake.jobs.lifecycle import OUTCOME_UNKNOWN
from sendy_intake.tables import bodies, emails, jobs, revoked_keys, stops

Reason = ColumnElement[Any]

# An erased email has no sender. Its body stays only for another recipient who still waits for it.
_IS_ERASED = exists().where(emails.c.id == jobs.c.email_id, emails.c.sender == "")
_HAS_CONTENT = exists().where(bodies.c.email_id == jobs.c.email_id) & ~_IS_ERASED
_RETRY_IS_STOPPED = exists().where(
    stops.c.account_id == jobs.c.account_id, stops.c.reason == "cancel", jobs.c.id == any_(stops.c.in_flight)
)
_KEY_LEAKED = exists().where(revoked_keys.c.id == jobs.c.api_key_id, revoked_keys.c.leaked_at.is_not(None))

NOT_TO_CANCEL = case(
    (jobs.c.ended_at.is_not(None), "ended"), ((jobs.c.status == "processing") & _RETRY_IS_STOPPED, "already_canceled")
)


def not_to_retry(*, spare_unknown: bool) -> Reason:
    return case(
        (jobs.c.ended_at.is_not(None), "ended"),
        ((jobs.c.status == "processing") | (jobs.c.next_attempt_at <= func.now()), "already_due"),
        (jobs.c.error_code == "", "scheduled"),
        *([(jobs.c.error_code == OUTCOME_UNKNOWN, OUTCOME_UNKNOWN)] if spare_unknown else []),
    )


def not_to_resend(*, spare_leaked: bool) -> Reason:
    return case(
        ((jobs.c.status != "failed") | jobs.c.accepted_late, "not_failed"),
        ((jobs.c.error_code == "expired") | (jobs.c.expires_at <= func.now()), "expired"),
        (exists().where(emails.c.resend_of == jobs.c.id), "already_resent"),
        (~_HAS_CONTENT, "content_gone"),
        *([(_KEY_LEAKED, "key_leaked")] if spare_leaked else []),
    )


async def judge(db: Queries, job_ids: Sequence[str], reason: Reason, key_domains: Collection[str]) -> list[Row]:
    """Each job's `id`, `account_id` and `reason`, newest first."""
    if key_domains:
        domain = select(emails.c.domain).where(emails.c.id == jobs.c.email_id).scalar_subquery()
        reason = case((domain.not_in(key_domains), "permission_denied"), else_=reason)
    named = select(jobs.c.id, jobs.c.account_id, reason.label("reason"))
    return await db.fetch(named.where(jobs.c.id == any_(literal(job_ids, ARRAY(Id)))).order_by(jobs.c.id.desc()))


async def has_content(db: Queries, job_id: str) -> bool:
    return bool(await db.fetchval(select(_HAS_CONTENT).select_from(jobs).where(jobs.c.id == job_id)))
