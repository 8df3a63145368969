"""The SQL that deletes old bodies and old timelines."""

from datetime import datetime

from sqlalchemy import Column, any_, delete, func, or_, select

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
