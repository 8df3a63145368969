"""The send path's statements: lock the balances, then hold, cancel or settle."""

from collections.abc import Iterable, Sequence
from datetime import UTC

from psycopg.types.json import Json, Jsonb

from sendy.billing.v1.internal_pb2 import Reservation, Settlement
from sendy_common.db.database import Queries, Row, records


async def open_balances(db: Queries, account_ids: Iterable[str]) -> None:
    await db.execute(
        "INSERT INTO balances (account_id) SELECT unnest($1::uuid[]) ON CONFLICT DO NOTHING",
        sorted(set(account_ids)),
    )


async def lock_balances(tx: Queries, account_ids: Iterable[str]) -> dict[str, Row]:
    rows = await tx.fetch(
        """
        SELECT account_id, available, reserved FROM balances
        WHERE account_id = ANY($1::uuid[]) ORDER BY account_id FOR NO KEY UPDATE
        """,
        list(set(account_ids)),
    )
    return {row["account_id"]: row for row in rows}


async def find_reservations(tx: Queries, submission_ids: list[str]) -> dict[str, bool]:
    """Whether each known submission is cancelled."""
    rows = await tx.fetch(
        "SELECT submission_id, cancelled FROM reservations WHERE submission_id = ANY($1::uuid[])", submission_ids
    )
    return {row["submission_id"]: row["cancelled"] for row in rows}


async def hold_if_ordinary(db: Queries, reservations: Iterable[Reservation]) -> set[str]:
    """Holds the new reservations of each account that can pay for all of its own without falling under its `low_at`.

    Returns their submission ids. A statement does not see what commits while it waits for a lock. So it finds a known
    id by its conflict, and reads the level through a function, which takes a fresh look.
    """
    held = await db.fetchval(
        """
        WITH asked AS (
            SELECT submission_id, account_id, job_ids
            FROM json_to_recordset($1) AS a (submission_id uuid, account_id uuid, job_ids uuid[])
        ), covered AS MATERIALIZED (
            SELECT account_id, available, jobs
            FROM (SELECT account_id, sum(cardinality(job_ids)) AS jobs FROM asked GROUP BY account_id) t
            JOIN balances b USING (account_id)
            WHERE b.account_id = ANY(ARRAY(SELECT account_id FROM asked)) AND available >= jobs
            ORDER BY account_id FOR NO KEY UPDATE OF b
        ), remembered AS (
            INSERT INTO reservations (submission_id, job_ids) SELECT submission_id, job_ids FROM asked
            WHERE account_id = ANY(ARRAY(
                SELECT account_id FROM covered WHERE NOT falls_low(account_id, available, available - jobs)))
            ON CONFLICT DO NOTHING RETURNING submission_id
        ), held AS (
            INSERT INTO holds (job_id, account_id) SELECT unnest(job_ids), account_id FROM asked
            WHERE submission_id = ANY(ARRAY(SELECT submission_id FROM remembered))
            RETURNING account_id
        ), taken AS (
            UPDATE balances b SET available = available - t.jobs, reserved = reserved + t.jobs
            FROM (SELECT account_id, count(*) AS jobs FROM held GROUP BY account_id) t
            WHERE b.account_id = t.account_id AND b.account_id = ANY(ARRAY(SELECT account_id FROM covered))
        )
        SELECT array_to_json(ARRAY(SELECT submission_id FROM remembered)) AS submission_ids
        """,
        _as_records(reservations),
    )
    return set(held)


async def add_holds(tx: Queries, reservations: Sequence[Reservation]) -> list[Row]:
    """Returns each account's `low_at`."""
    return await tx.fetch(
        """
        WITH asked AS (
            SELECT submission_id, account_id, job_ids
            FROM json_to_recordset($1) AS a (submission_id uuid, account_id uuid, job_ids uuid[])
        ), remembered AS (
            INSERT INTO reservations (submission_id, job_ids) SELECT submission_id, job_ids FROM asked
        ), held AS (
            INSERT INTO holds (job_id, account_id) SELECT unnest(job_ids), account_id FROM asked
        )
        UPDATE balances b SET available = available - t.jobs, reserved = reserved + t.jobs
        FROM (SELECT account_id, sum(cardinality(job_ids)) AS jobs FROM asked GROUP BY account_id) t
        WHERE b.account_id = t.account_id
        RETURNING b.account_id, (SELECT low_at FROM low_levels l WHERE l.account_id = b.account_id) AS low_at
        """,
        _as_records(reservations),
    )


def _as_records(reservations: Iterable[Reservation]) -> Json:
    return records(
        {"submission_id": each.submission_id, "account_id": each.account_id, "job_ids": list(each.job_ids)}
        for each in reservations
    )


# The next two say `NOT IN` for `= 'held'`, so that their plans can go by no index but the primary key.


async def cancel_reservations(tx: Queries, submission_ids: Iterable[str]) -> None:
    """The holds are deleted, not released: their jobs never existed."""
    await tx.execute(
        """
        WITH cancelled AS (
            INSERT INTO reservations (submission_id, job_ids, cancelled) SELECT unnest($1::uuid[]), '{}', true
            ON CONFLICT (submission_id) DO UPDATE SET cancelled = true
            RETURNING job_ids
        ), freed AS (
            DELETE FROM holds
            WHERE job_id = ANY(ARRAY(SELECT unnest(job_ids) FROM cancelled)) AND state NOT IN ('charged', 'released')
            RETURNING account_id
        )
        UPDATE balances b SET available = available + t.jobs, reserved = reserved - t.jobs
        FROM (SELECT account_id, count(*) AS jobs FROM freed GROUP BY account_id) t
        WHERE b.account_id = t.account_id
        """,
        sorted(set(submission_ids)),
    )


async def settle_holds(db: Queries, settlements: Sequence[Settlement]) -> None:
    """Takes its own locks, balances before holds, so it needs no transaction around it."""
    # Not a join: planned while `holds` is small, that would read all of it.
    charged_on = {
        each.job_id.lower(): str(each.ended_at.ToDatetime(UTC).date()) for each in settlements if each.accepted
    }
    await db.execute(
        """
        WITH locked AS MATERIALIZED (
            SELECT FROM balances WHERE account_id = ANY($3::uuid[]) ORDER BY account_id FOR NO KEY UPDATE
        ), settled AS (
            UPDATE holds SET state = CASE WHEN $2::jsonb ? job_id::text THEN 'charged' ELSE 'released' END
            WHERE (SELECT count(*) FROM locked) >= 0  -- always true, and worked out before any hold is touched
                AND job_id = ANY($1::uuid[]) AND state NOT IN ('charged', 'released')
            RETURNING account_id, state = 'charged' AS accepted, ($2::jsonb ->> job_id::text)::date AS day
        ), counted AS (
            INSERT INTO daily_usage (account_id, day, accepted)
            SELECT account_id, day, count(*) FROM settled WHERE accepted GROUP BY account_id, day
            ON CONFLICT (account_id, day) DO UPDATE SET accepted = daily_usage.accepted + excluded.accepted
        )
        UPDATE balances b
        SET reserved = reserved - t.jobs, used = used + t.charged, available = available + t.jobs - t.charged
        FROM (SELECT account_id, count(*) AS jobs, count(*) FILTER (WHERE accepted) AS charged
              FROM settled GROUP BY account_id) t
        WHERE b.account_id = t.account_id
        """,
        [each.job_id for each in settlements],
        Jsonb(charged_on),
        list({each.account_id for each in settlements}),
    )
