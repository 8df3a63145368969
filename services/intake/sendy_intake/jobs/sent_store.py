"""Finds a job by what a provider still knows of its message when it has lost the job's mark."""

from sqlalchemy import any_, select

from sendy_common.db.database import Queries
from sendy_common.fields.addresses import address_key
from sendy_intake.tables import emails, jobs


async def only_job_with(db: Queries, message_id: str, recipient: str) -> str | None:
    """None if several fit, since senders may choose their Message-IDs and so copy another's."""
    bare = message_id.strip().strip("<>")
    rows = await db.fetch(
        select(jobs.c.id)
        .join_from(emails, jobs, jobs.c.id == any_(emails.c.job_ids))
        .where(emails.c.message_id.in_([bare, f"<{bare}>"]))
        .where(jobs.c.recipient_key == address_key(recipient), jobs.c.status == "accepted")
        .limit(2)
    )
    return rows[0]["id"] if len(rows) == 1 else None
