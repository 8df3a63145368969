"""The SQL that forgets: old bodies, old timelines, and erased addresses."""

from collections.abc import Sequence
from datetime import datetime

from sendy_common.database import Queries
from sendy_common.fields import first_id_at
from sendy_intake.jobs.store import BATCH_JOBS


async def delete_old_bodies(db: Queries, after_id: str, cutoff: datetime) -> str | None:
    """Looks at one batch of bodies, and returns the last id seen."""
    last: str | None = await db.fetchval(
        """
        WITH seen AS (
            SELECT email_id FROM bodies WHERE email_id > $1 AND email_id < $2 ORDER BY email_id LIMIT $4
        ), deleted AS (
            DELETE FROM bodies WHERE email_id = ANY(ARRAY(
                SELECT email_id FROM seen WHERE (
                    SELECT max(coalesce(ended_at, 'infinity')) FROM jobs
                    WHERE id = ANY((SELECT job_ids FROM emails WHERE emails.id = seen.email_id)::uuid[])
                ) < $3))
        )
        SELECT email_id FROM seen ORDER BY email_id DESC LIMIT 1
        """,
        after_id,
        first_id_at(cutoff),
        cutoff,
        BATCH_JOBS,
    )
    return last


async def delete_old_timelines(db: Queries, after_id: str, cutoff: datetime) -> str | None:
    """Looks at one batch of timelines, and returns the last job id seen."""
    last: str | None = await db.fetchval(
        """
        WITH seen AS (
            SELECT DISTINCT job_id FROM job_events WHERE job_id > $1 AND job_id < $2 ORDER BY job_id LIMIT $4
        ), deleted AS (
            DELETE FROM job_events WHERE job_id = ANY(ARRAY(
                SELECT id FROM jobs
                WHERE id = ANY(ARRAY(SELECT job_id FROM seen)) AND ended_at IS NOT NULL AND updated_at < $3))
        )
        SELECT job_id FROM seen ORDER BY job_id DESC LIMIT 1
        """,
        after_id,
        first_id_at(cutoff),
        cutoff,
        BATCH_JOBS,
    )
    return last


async def find_by_recipient(db: Queries, recipient_key: str) -> list[str]:
    rows = await db.fetch(
        "SELECT id FROM jobs WHERE recipient_key = $1 ORDER BY id LIMIT $2", recipient_key, BATCH_JOBS
    )
    return [row["id"] for row in rows]


async def erase(tx: Queries, job_ids: Sequence[str]) -> None:
    """A body goes too, unless another recipient is still waiting for it."""
    await tx.execute(
        """
        WITH erased AS (
            UPDATE jobs SET recipient = '', recipient_key = '', error_message = '' WHERE id = ANY($1)
            RETURNING email_id
        ), timelines AS (
            UPDATE job_events SET detail = '', error_message = '' WHERE job_id = ANY($1)
        ), blanked AS (
            UPDATE emails SET subject = '', tags = '[]', idempotency_key = ''
            WHERE id = ANY(ARRAY(SELECT email_id FROM erased))
            RETURNING id, job_ids
        )
        DELETE FROM bodies WHERE email_id = ANY(ARRAY(
            SELECT id FROM blanked WHERE NOT EXISTS (
                SELECT FROM jobs WHERE id = ANY(job_ids) AND id <> ALL($1) AND ended_at IS NULL)))
        """,
        list(job_ids),
    )
