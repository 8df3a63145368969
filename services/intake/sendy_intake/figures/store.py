"""The SQL of the daily figures. A trigger on `jobs` appends each change, and `fold` adds those to the totals."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Date, Select, cast, func, literal_column, select, union_all

from sendy_common.db.database import Queries, Row
from sendy_common.db.days import DayPage
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_intake.tables import FIGURES, daily_figures, figure_changes

FOLD_ROWS = 10_000
RECENT_DAYS = 7

_FOLD_LOCK_ID = 0x464F4C44

# An hour's row starts no earlier than the last resumption, so that what came before can be left out exactly.
_FOLD = f"""
    WITH taken AS (
        DELETE FROM figure_changes WHERE id = ANY(ARRAY(SELECT id FROM figure_changes ORDER BY id LIMIT {FOLD_ROWS}))
        RETURNING account_id, stream, template, ended_at, {", ".join(FIGURES)},
            real_sent, real_bounced, real_complained
    ), daily AS (
        INSERT INTO daily_figures AS kept (account_id, day, stream, template, {", ".join(FIGURES)})
        SELECT account_id, (ended_at AT TIME ZONE 'UTC')::date, stream, template,
            {", ".join(f"sum({f})" for f in FIGURES)}
        FROM taken GROUP BY 1, 2, 3, 4
        ON CONFLICT (account_id, day, stream, template)
        DO UPDATE SET {", ".join(f"{f} = kept.{f} + excluded.{f}" for f in FIGURES)}
    ), recent AS (
        INSERT INTO recent_outcomes AS kept (account_id, since, jobs, bounced, complained)
        SELECT account_id, greatest(date_trunc('hour', ended_at, 'UTC'), counted_since),
            sum(real_sent), sum(real_bounced), sum(real_complained)
        FROM taken JOIN accounts ON accounts.id = account_id
        WHERE ended_at >= counted_since AND ended_at > now() - interval '{RECENT_DAYS} days'
            AND (real_sent, real_bounced, real_complained) <> (0, 0, 0)
        GROUP BY 1, 2
        ON CONFLICT (account_id, since) DO UPDATE SET jobs = kept.jobs + excluded.jobs,
            bounced = kept.bounced + excluded.bounced, complained = kept.complained + excluded.complained
        RETURNING account_id
    )
    SELECT (SELECT count(*) FROM taken) AS changes, ARRAY(SELECT DISTINCT account_id::text FROM recent) AS account_ids
"""


async def has_changes(db: Queries) -> bool:
    return bool(await db.fetchval("SELECT EXISTS (SELECT FROM figure_changes)"))


async def fold(tx: Queries) -> tuple[int, list[str]]:
    """Returns how many changes it took, and whose recent outcomes those changed. One replica folds at a time."""
    if not await tx.fetchval(select(func.pg_try_advisory_xact_lock(_FOLD_LOCK_ID))):
        return 0, []
    [folded] = await tx.fetch(_FOLD)
    return folded["changes"], folded["account_ids"]


async def list_figures(db: Queries, filters: Mapping[str, str], by: str, page: DayPage) -> list[Row]:
    """With the changes that are not yet folded, so the figures are never behind the jobs.

    `by` and the names of `filters` are columns. The value of `by` comes back as `stream`, where paging looks for it.
    """

    def summed(day: ColumnElement[Any], row: Any, by: str) -> Select[Any]:
        key = day.label("day"), row.account_id, row[by].label("stream")
        sums = (cast(func.sum(row[name]), BigInteger).label(name) for name in FIGURES)
        return select(*key, *sums).group_by(*key).order_by(key[0].desc(), *key[1:]).limit(page.fetch)

    def on_page(day: ColumnElement[Any], row: Any) -> Select[Any]:
        named = {"account_id": row.account_id, "stream": row.stream, "template": func.lower(row.template)}
        chosen = (named[name] == value for name, value in filters.items() if value)
        return summed(day, row, by).where(*chosen, row[by] != "", page.holds(day, row.account_id, row[by]))

    total, change = daily_figures.c, figure_changes.c
    change_day = cast(func.timezone(literal_column("'UTC'"), change.ended_at), Date)
    both = union_all(on_page(total.day, total), on_page(change_day, change)).subquery()
    return await db.fetch(summed(both.c.day, both.c, "stream"))


async def last_day_before(db: Queries, day: date) -> date | None:
    """The latest that has a job's end, or a figure."""
    found: date | None = await db.fetchval(
        """
        SELECT greatest(
            (SELECT max(day) FROM daily_figures WHERE day < $1::date),
            (SELECT max(ended_at)::date FROM figure_changes WHERE ended_at < $1::date),
            (SELECT max(ended_at)::date FROM jobs WHERE ended_at < $1::date))
        """,
        day,
    )
    return found


async def list_missing(db: Queries, day: date) -> list[Row]:
    """Reads every job that ended on that day."""
    return await db.fetch(
        f"""SELECT account_id, stream, template, {", ".join(FIGURES)}
        FROM missing_figures($1, $1) LIMIT {MAX_PAGE_SIZE}""",
        day,
    )
