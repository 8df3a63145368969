"""Billing's SQL."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date

from sendy.billing.v1.internal_pb2 import Reservation, Settlement
from sendy_common.database import Queries, Row, columns
from sendy_common.fields import Page, new_id


async def open_balances(db: Queries, account_ids: Iterable[str]) -> None:
    await db.execute(
        "INSERT INTO balances (account_id) SELECT unnest($1::uuid[]) ON CONFLICT DO NOTHING",
        sorted(set(account_ids)),
    )


async def lock_balances(db: Queries, account_ids: Iterable[str]) -> dict[str, Row]:
    rows = await db.fetch(
        "SELECT * FROM balances WHERE account_id = ANY($1) ORDER BY account_id FOR NO KEY UPDATE",
        list(set(account_ids)),
    )
    return {row["account_id"]: row for row in rows}


async def get_balance(db: Queries, account_id: str) -> tuple[int, int]:
    """Available and reserved."""
    row = await db.fetchrow("SELECT available, reserved FROM balances WHERE account_id = $1", account_id)
    return (row["available"], row["reserved"]) if row else (0, 0)


async def find_reservations(db: Queries, submission_ids: Sequence[str]) -> dict[str, bool]:
    """Whether each known submission is cancelled."""
    rows = await db.fetch(
        "SELECT submission_id, cancelled FROM reservations WHERE submission_id = ANY($1)", list(submission_ids)
    )
    return {row["submission_id"]: row["cancelled"] for row in rows}


async def add_holds(db: Queries, reservations: Sequence[Reservation]) -> None:
    await db.execute(
        """
        WITH asked AS (
            SELECT submission_id, account_id, job_ids::uuid[]
            FROM unnest($1::uuid[], $2::uuid[], $3::text[]) AS a (submission_id, account_id, job_ids)
        ), remembered AS (
            INSERT INTO reservations (submission_id, job_ids) SELECT submission_id, job_ids FROM asked
        ), held AS (
            INSERT INTO holds (job_id, account_id) SELECT unnest(job_ids), account_id FROM asked
        )
        UPDATE balances b SET available = available - t.jobs, reserved = reserved + t.jobs
        FROM (SELECT account_id, sum(cardinality(job_ids)) AS jobs FROM asked GROUP BY 1) t
        WHERE b.account_id = t.account_id
        """,
        *columns(((r.submission_id, r.account_id, "{" + ",".join(r.job_ids) + "}") for r in reservations), 3),
    )


async def cancel_reservations(db: Queries, submission_ids: Iterable[str]) -> None:
    """The holds are deleted, not released: their jobs never existed."""
    await db.execute(
        """
        WITH cancelled AS (
            INSERT INTO reservations (submission_id, job_ids, cancelled) SELECT unnest($1::uuid[]), '{}', true
            ON CONFLICT (submission_id) DO UPDATE SET cancelled = true
            RETURNING job_ids
        ), freed AS (
            DELETE FROM holds WHERE job_id = ANY(ARRAY(SELECT unnest(job_ids) FROM cancelled)) AND state = 'held'
            RETURNING account_id
        )
        UPDATE balances b SET available = available + t.jobs, reserved = reserved - t.jobs
        FROM (SELECT account_id, count(*) AS jobs FROM freed GROUP BY 1) t
        WHERE b.account_id = t.account_id
        """,
        sorted(set(submission_ids)),
    )


async def settle_holds(db: Queries, settlements: Iterable[Settlement]) -> None:
    await db.execute(
        """
        WITH settled AS (
            UPDATE holds h SET state = CASE WHEN s.accepted THEN 'charged' ELSE 'released' END
            FROM unnest($1::uuid[], $2::boolean[], $3::date[]) AS s (job_id, accepted, day)
            WHERE h.job_id = s.job_id AND h.state NOT IN ('charged', 'released')
            RETURNING h.account_id, s.accepted, s.day
        ), counted AS (
            INSERT INTO daily_usage SELECT account_id, day, count(*) FROM settled WHERE accepted GROUP BY 1, 2
            ON CONFLICT (account_id, day) DO UPDATE SET accepted = daily_usage.accepted + excluded.accepted
        )
        UPDATE balances b
        SET reserved = reserved - t.jobs, used = used + t.charged, available = available + t.jobs - t.charged
        FROM (SELECT account_id, count(*) AS jobs, count(*) FILTER (WHERE accepted) AS charged
              FROM settled GROUP BY 1) t
        WHERE b.account_id = t.account_id
        """,
        *columns(((s.job_id, s.accepted, s.ended_at.ToDatetime(UTC).date()) for s in settlements), 3),
    )


async def list_open_holds(db: Queries, after: str, before: str, limit: int) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM holds WHERE state = 'held' AND job_id > $1 AND job_id < $2 ORDER BY job_id LIMIT $3",
        after,
        before,
        limit,
    )


async def oldest_open_hold_seconds(db: Queries) -> float:
    age = await db.fetchval(
        "SELECT extract(epoch FROM now() - created_at) FROM holds WHERE state = 'held' ORDER BY job_id LIMIT 1"
    )
    return float(age or 0)


async def list_holds(db: Queries, page: Page) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM holds WHERE job_id < $1 ORDER BY job_id DESC LIMIT $2", page.before, page.fetch
    )


async def get_hold(db: Queries, job_id: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM holds WHERE job_id = $1", job_id)


async def find_grant(db: Queries, account_id: str, reference: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM grants WHERE account_id = $1 AND reference = $2", account_id, reference)


async def get_grant(db: Queries, account_id: str, grant_id: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM grants WHERE account_id = $1 AND id = $2", account_id, grant_id)


async def add_grant(db: Queries, account_id: str, amount: int, reference: str) -> Row:
    [grant] = await db.fetch(
        """
        WITH credited AS (
            UPDATE balances SET granted = granted + $3::integer, available = available + $3::integer
            WHERE account_id = $2
        )
        INSERT INTO grants (id, account_id, amount, reference) VALUES ($1, $2, $3, $4) RETURNING *
        """,
        new_id(),
        account_id,
        amount,
        reference,
    )
    return grant


async def list_grants(db: Queries, account_id: str, page: Page) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM grants WHERE account_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        account_id,
        page.before,
        page.fetch,
    )


async def list_usage(db: Queries, account_id: str, start: date, end: date) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM daily_usage WHERE account_id = $1 AND day BETWEEN $2 AND $3 ORDER BY day DESC",
        account_id,
        start,
        end,
    )


async def list_ledgers(db: Queries, page: Page) -> list[Row]:
    return await db.fetch(
        """
        WITH page AS (SELECT * FROM balances WHERE account_id < $1 ORDER BY account_id DESC LIMIT $2)
        SELECT account_id, available, reserved, used,
            (SELECT coalesce(sum(amount), 0) FROM grants g WHERE g.account_id = page.account_id) AS granted,
            (SELECT coalesce(sum(accepted), 0)::bigint FROM daily_usage u
             WHERE u.account_id = page.account_id) AS usage,
            coalesce(held, 0) AS held_holds, coalesce(charged, 0) AS charged_holds
        FROM page LEFT JOIN (
            SELECT account_id, count(*) FILTER (WHERE state = 'held') AS held,
                count(*) FILTER (WHERE state = 'charged') AS charged
            FROM holds GROUP BY 1
        ) counted USING (account_id)
        ORDER BY account_id DESC
        """,
        page.before,
        page.fetch,
    )
