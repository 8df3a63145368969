"""The SQL behind `clearance.py`: the facts about jobs, and the stops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, func, select

from sendy_common.db.database import Queries, Row
from sendy_intake.jobs import senders_store
from sendy_intake.jobs.clearance import Facts, Stop, StopReason
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.tables import jobs, stops

_STILL_SIGNS = senders_store.signers("(SELECT $1::uuid AS sender_id, emails.domain AS sender_name) own", lock=False)
# Narrows a search to the jobs that `clearance.obstacle` fails for the stop whose account, number, reason and domain
# are $1 to $4.
_COVERED = f"""account_id = $1 AND stops_before < $2 AND CASE $3::text
    WHEN 'purge' THEN true
    WHEN 'cancel' THEN id = ANY((SELECT in_flight FROM stops WHERE stops.account_id = $1 AND number = $2)::uuid[])
    WHEN 'leak' THEN (SELECT leaked_at IS NOT NULL FROM revoked_keys WHERE revoked_keys.id = api_key_id)
    ELSE id <> ALL((SELECT in_flight FROM stops WHERE stops.account_id = $1 AND number = $2)::uuid[]) AND (
        SELECT domain = $4 OR (right(domain, length($4) + 1) = '.' || $4 AND NOT EXISTS ({_STILL_SIGNS}))
        FROM emails WHERE emails.id = email_id)
    END"""


@dataclass
class Circumstances:
    """What is known about some jobs."""

    signers: dict[tuple[str, str], Row]  # the domain whose key signs, by account and name
    accounts: dict[str, Row]

    def of(self, job: Job) -> Facts:
        account = self.accounts[job.account_id]
        return Facts(
            account_closed=account["closed"],
            account_paused=account["paused"],
            stream_paused=job.stream in account["paused_streams"],
            key_leaked=job.api_key_id in account["leaked"],
            may_send_from_domain=(job.account_id, job.domain) in self.signers,
            stops=account["stops"],
        )


async def read(tx: Queries, some_jobs: Sequence[Job]) -> Circumstances:
    # The domains first: a transfer that their lock waited for has written its stop by then.
    signers = await senders_store.lock(tx, ((job.account_id, job.domain) for job in some_jobs))
    rows = await tx.fetch(
        """
        SELECT id, paused, closed_at IS NOT NULL AS closed,
            ARRAY(SELECT id::text FROM revoked_keys WHERE id = ANY($2::uuid[]) AND leaked_at IS NOT NULL) AS leaked,
            ARRAY(SELECT name FROM streams WHERE account_id = accounts.id AND streams.paused) AS paused_streams,
            (SELECT json_agg(json_build_array(number, reason, domain, in_flight) ORDER BY number)
             FROM stops WHERE account_id = accounts.id) AS stops
        FROM accounts WHERE id = ANY($1::uuid[])
        """,
        list({job.account_id for job in some_jobs}),
        list({job.api_key_id for job in some_jobs if job.api_key_id}),
    )
    for row in rows:
        row["stops"] = [Stop(number, why, domain, set(flying)) for number, why, domain, flying in row["stops"] or ()]
    return Circumstances(signers, {row["id"]: row for row in rows})


async def add_stops(
    tx: Queries, account_ids: Iterable[str], reason: StopReason, domain: str | None = None, job_ids: Sequence[str] = ()
) -> None:
    """Locks the balances. So a submission either has committed by now, or will count this stop as before its jobs."""
    await tx.execute(
        """
        WITH counted AS (
            UPDATE balances SET stop_count = stop_count + 1 WHERE account_id = ANY(ARRAY(
                SELECT account_id FROM balances WHERE account_id = ANY($1::uuid[]) ORDER BY 1 FOR NO KEY UPDATE))
            RETURNING account_id, stop_count
        )
        INSERT INTO stops (account_id, number, reason, domain, in_flight)
        SELECT account_id, stop_count, $2::text, $3::text, $4::uuid[] || ARRAY(
            SELECT id FROM jobs WHERE $2 = 'transfer' AND status = 'processing' AND account_id = counted.account_id)
        FROM counted
        """,
        list(account_ids),
        reason,
        domain,
        list(job_ids),
    )


async def list_stops(db: Queries, account_id: str = "") -> list[Row]:
    every = select(*stops.c["account_id", "number", "reason", "domain"]).order_by(stops.c.number)
    return await db.fetch(every.where(stops.c.account_id == account_id) if account_id else every)


async def delete_stop(db: Queries, stop: Row) -> None:
    await db.execute(delete(stops).where(stops.c.account_id == stop["account_id"], stops.c.number == stop["number"]))


async def find_covered(db: Queries, stop: Row, limit: int) -> list[Row]:
    """Some queued jobs, and one in flight. In one statement, so that a job between the two states is not missed."""
    return await db.fetch(
        f"""
        (SELECT id, status FROM jobs WHERE next_attempt_at IS NOT NULL AND {_COVERED} LIMIT $5)
        UNION ALL
        (SELECT id, status FROM jobs WHERE status = 'processing' AND $3 <> 'transfer' AND {_COVERED} LIMIT 1)
        """,
        stop["account_id"],
        stop["number"],
        stop["reason"],
        stop["domain"] or "",
        limit,
    )


async def count_unfinished(db: Queries, account_id: str, *conditions: ColumnElement[bool]) -> tuple[int, int]:
    """The queued jobs, and those in flight."""
    own = select(func.count()).where(jobs.c.account_id == account_id, *conditions)
    queued, in_flight = own.where(jobs.c.next_attempt_at.is_not(None)), own.where(jobs.c.status == "processing")
    [counts] = await db.fetch(select(queued.label("queued"), in_flight.label("in_flight")))
    return counts["queued"], counts["in_flight"]
