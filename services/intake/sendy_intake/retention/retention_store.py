"""The SQL that forgets: old bodies, old timelines, and erased addresses."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Column, any_, case, delete, func, or_, select, update

from sendy_common.db.database import Queries
from sendy_common.fields import first_id_at
from sendy_intake.jobs.store import BATCH_JOBS
from sendy_intake.tables import bodies, emails, job_events, jobs

_OF_THE_EMAIL = jobs.c.id == any_(emails.c.job_ids)


async def delete_old_bodies(db: Queries, after_id: str, cutoff: datetime) -> str | None:
    """Looks at one batch of bodies, and returns the last id seen."""
    seen = await _next_batch(db, bodies.c.email_id, after_id, cutoff)
    if not seen:
        return None
    still_needed = select(func.bool_or(or_(jobs.c.ended_at.is_(None), jobs.c.ended_at >= cutoff))).where(_OF_THE_EMAIL)
    done = select(emails.c.id).where(emails.c.id.in_(seen), ~still_needed.scalar_subquery())
    await db.execute(delete(bodies).where(bodies.c.email_id == any_(func.array(done.scalar_subquery()))))
    return seen[-1]


async def delete_old_timelines(db: Queries, after_id: str, cutoff: datetime) -> str | None:
    """Looks at one batch of timelines, and returns the last job id seen."""
    seen = await _next_batch(db, job_events.c.job_id, after_id, cutoff)
    if not seen:
        return None
    done = select(jobs.c.id).where(jobs.c.id.in_(seen), jobs.c.ended_at.is_not(None), jobs.c.updated_at < cutoff)
    await db.execute(delete(job_events).where(job_events.c.job_id == any_(func.array(done.scalar_subquery()))))
    return seen[-1]


async def _next_batch(db: Queries, column: Column[str], after_id: str, cutoff: datetime) -> list[str]:
    old = select(column).where(column > after_id, column < first_id_at(cutoff))
    return [row[column.name] for row in await db.fetch(old.distinct().order_by(column).limit(BATCH_JOBS))]


async def find_by_recipient(db: Queries, account_id: str, recipient_key: str, limit: int) -> list[str]:
    """An empty `account_id` means all accounts."""
    query = select(jobs.c.id).where(jobs.c.recipient_key == recipient_key)
    if account_id:
        # Spelt to suit only `jobs_to_recipient`, so that other accounts' mail to the address is not read.
        same_hash = func.hashtext(jobs.c.recipient_key) == func.hashtext(recipient_key)
        query = select(jobs.c.id).where(jobs.c.account_id == account_id, same_hash)
        query = query.where(jobs.c.recipient_key.concat("") == recipient_key)
    return [row["id"] for row in await db.fetch(query.limit(limit))]


async def erase(tx: Queries, job_ids: Sequence[str], emails_to_self: Collection[str]) -> None:
    """A body goes too, unless another recipient still waits for it. An email from the address loses its sender."""
    nameless = update(jobs).where(jobs.c.id.in_(job_ids)).values(recipient="", recipient_key="", error_message="")
    email_ids = [row["email_id"] for row in await tx.fetch(nameless.returning(jobs.c.email_id))]
    await tx.execute(update(job_events).where(job_events.c.job_id.in_(job_ids)).values(detail="", error_message=""))
    await tx.execute(
        """
        DELETE FROM email_tags USING emails, jsonb_array_elements(tags) tag WHERE emails.id = ANY($1::uuid[])
            AND tag_key = key_of_tag(tag ->> 'name', tag ->> 'value') AND last_job_id = ANY(job_ids)
        """,
        email_ids,
    )
    await tx.execute(update(emails).where(emails.c.id.in_(email_ids)).values(subject="", tags=[], idempotency_key=""))
    waiting = select(func.count()).where(_OF_THE_EMAIL, jobs.c.id.not_in(job_ids), jobs.c.ended_at.is_(None))
    done = select(emails.c.id).where(emails.c.id.in_(email_ids), waiting.scalar_subquery() == 0)
    if emails_to_self:
        envelope = case((waiting.scalar_subquery() == 0, ""), else_=emails.c.envelope_sender)
        await tx.execute(
            update(emails).where(emails.c.id.in_(emails_to_self)).values(sender="", envelope_sender=envelope)
        )
    await tx.execute(delete(bodies).where(bodies.c.email_id == any_(func.array(done.scalar_subquery()))))
