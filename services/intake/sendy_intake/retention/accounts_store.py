"""The SQL that finds what accounts may no longer keep."""

from datetime import timedelta

from sqlalchemy import any_, delete, exists, func, select, update

from sendy_common.db.database import Queries, Row
from sendy_intake.tables import accounts, jobs, members, set_aside_events, templates

_IS_DUE = """
    jobs.account_id = accounts.id AND ended_at IS NOT NULL AND recipient_key <> ''
    AND ended_at < CASE WHEN erasing THEN 'infinity' ELSE now() - make_interval(days => retention_days) END
"""


async def jobs_to_erase(db: Queries, after_account_id: str, limit: int) -> Row | None:
    """The `id` of the next account that has any, and its oldest `job_ids`."""
    return await db.fetchrow(
        f"""
        SELECT id, job_ids FROM (
            SELECT id, ARRAY(SELECT id::text FROM jobs WHERE {_IS_DUE} ORDER BY ended_at LIMIT $2) AS job_ids
            FROM accounts WHERE id > $1::uuid AND (retention_days > 0 OR erasing) ORDER BY id OFFSET 0
        ) each_account WHERE job_ids <> '{{}}' LIMIT 1
        """,
        after_account_id,
        limit,
    )


async def list_erasing(db: Queries) -> list[str]:
    return [row["id"] for row in await db.fetch(select(accounts.c.id).where(accounts.c.erasing))]


async def delete_some_belongings(db: Queries, account_id: str, limit: int) -> bool:
    """True if more may be left. A template takes its versions with it."""
    deleted = []
    for table in (templates, members, set_aside_events):
        some = select(table.c.id).where(table.c.account_id == account_id).limit(limit).correlate(None)
        deleted.append(await db.execute(delete(table).where(table.c.id == any_(func.array(some.scalar_subquery())))))
    return limit in deleted


async def finish_erasing(db: Queries, account_id: str, closed_for: timedelta) -> None:
    """Unless a job has yet to end or to be erased."""
    named = exists().where(jobs.c.account_id == account_id, jobs.c.recipient_key != "")
    done = update(accounts).where(accounts.c.id == account_id, accounts.c.closed_at < func.now() - closed_for, ~named)
    await db.execute(done.values(erasing=False, erased_at=func.now()))
