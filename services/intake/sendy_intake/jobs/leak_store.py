"""The SQL that finds the jobs of leaked keys."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import ARRAY, ColumnElement, and_, any_, func, literal, select, union_all, update

from sendy_common.db.column_types import Id
from sendy_common.db.database import Queries, Row
from sendy_intake.tables import jobs, revoked_keys


async def list_stops_and_leaks(tx: Queries, key_ids: Iterable[str | None]) -> list[Row]:
    """Every stop, and as further stops those of these keys that have leaked. One statement, as each lease runs it."""
    return await tx.fetch(
        """
        (SELECT account_id, domain, stopped_at, NULL::uuid AS api_key_id FROM stops ORDER BY id)
        UNION ALL
        SELECT account_id, NULL, leaked_at, id FROM revoked_keys WHERE id = ANY($1::uuid[]) AND leaked_at IS NOT NULL
        """,
        list(set(filter(None, key_ids))),
    )


async def list_canceling(db: Queries, quiet_after: timedelta) -> list[Row]:
    """By account: its leaked `key_ids`, and those of them that are too `old` to make further jobs."""
    key = revoked_keys.c
    old = func.array_agg(key.id).filter(key.leaked_at < func.now() - quiet_after)
    query = select(key.account_id, func.array_agg(key.id).label("key_ids"), old.label("old"))
    return await db.fetch(query.where(key.canceling).group_by(key.account_id).order_by(func.random()))


async def finish_canceling(db: Queries, key_ids: Sequence[str]) -> None:
    await db.execute(update(revoked_keys).where(revoked_keys.c.id == any_(_ids(key_ids))).values(canceling=False))


async def count_queued(db: Queries, account_id: str, key_ids: Sequence[str]) -> int:
    return int(await db.fetchval(select(func.count()).where(jobs.c.status == "queued", _of(account_id, key_ids))))


async def find_unfinished(db: Queries, account_id: str, key_ids: Sequence[str], limit: int) -> list[Row]:
    """In one statement, so that a job on its way from one status to the other is not missed."""
    having = select(jobs.c.id, jobs.c.status).where(_of(account_id, key_ids)).limit(limit)
    return await db.fetch(union_all(*(having.where(jobs.c.status == each) for each in ("queued", "processing"))))


def _of(account_id: str, key_ids: Sequence[str]) -> ColumnElement[bool]:
    return and_(jobs.c.account_id == account_id, jobs.c.api_key_id == any_(_ids(key_ids)))


def _ids(ids: Sequence[str]) -> ColumnElement[Sequence[str]]:
    return literal(list(ids), ARRAY(Id))
