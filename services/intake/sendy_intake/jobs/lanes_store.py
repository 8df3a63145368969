"""The SQL of lanes.

A lane's `due_at` may be early, but never late: for every queued job, its lane or one of the lane's wake-ups is due
no later than the job. Lanes are written only by single statements, in key order, so no lock on one is held for long.

A job is queued exactly when it has a `next_attempt_at`. Asking that way leaves the planner no index but `jobs_by_lane`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from psycopg.types.json import Jsonb

from sendy.intake.v1.internal_pb2 import AttemptReport
from sendy_common.db.database import Queries, records
from sendy_common.fields.limits import LARGE_MESSAGE_BYTES
from sendy_intake.jobs.lanes import Lane, Room
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.jobs.store import JOB_COLUMNS, SELECT_JOB, WITH_EMAIL, as_jobs

WAKEUP_BATCH = 1000
# Looked at beyond those that a lease can use, since a lane that is due may prove to have nothing.
SPARE_LANES = 100
PROBE_LANES = 200
PROBE_JOBS = 100  # of each lane. A probed job goes to the back, so all come into view in turn.

# What the account and the stream of lane `s` say of it now.
_FACTS = """LATERAL (
    SELECT (paused OR stream_paused) AND closed_at IS NULL AS paused, bulk,
        array_to_string(CASE WHEN bulk AND bulk_providers <> '{}' THEN bulk_providers ELSE providers END, ',') AS route
    FROM accounts, LATERAL (
        SELECT count(*) FILTER (WHERE kind = 'bulk') > 0 AS bulk, count(*) FILTER (WHERE streams.paused) > 0
            AS stream_paused
        FROM streams WHERE streams.account_id = s.account_id AND streams.name = s.stream) stream
    WHERE id = s.account_id OFFSET 0) facts"""
_OF_LANE = "jobs.account_id = lane.account_id AND jobs.stream = lane.stream"


@dataclass
class Turn:
    lanes: list[Lane]
    more: bool  # lanes or wake-ups were left unread


async def take_turn(db: Queries, room: Room) -> Turn:
    """Takes in the wake-ups, picks the due lanes whose turn it is, and puts off those that prove to have nothing due.
    Accounts go by when they were last served, and each one's first lane comes before any second.

    Losing this in a crash loses nothing, so its commit does not wait for the disk."""
    rows = await db.fetch(
        f"""
        WITH wakeups AS (
            DELETE FROM lane_wakeups WHERE id = ANY(ARRAY(
                SELECT id FROM lane_wakeups ORDER BY id DESC LIMIT {WAKEUP_BATCH} FOR UPDATE SKIP LOCKED))
            RETURNING account_id, stream, due_at
        ), stirring AS (  -- the lanes that are due or were just woken
            SELECT account_id, stream, min(due_at) AS due_at, bool_or(woken) AS woken FROM (
                SELECT account_id, stream, due_at, true AS woken FROM wakeups
                UNION ALL
                SELECT account_id, stream, due_at, false FROM lanes WHERE due_at <= now() AND backed_off_until <= now()
            ) both_kinds GROUP BY 1, 2
        ), known AS MATERIALIZED (
            SELECT account_id, stream, woken, least(s.due_at, lane.due_at) AS due_at, version, paused, route,
                facts.bulk, coalesce(backed_off_until > now(), false) AS backed_off,
                coalesce(served_at, '-infinity') AS served_at,
                coalesce(($2::jsonb ->> route)::integer, $1::integer) AS route_room,
                CASE WHEN account_id = ANY($4::uuid[]) THEN {LARGE_MESSAGE_BYTES} ELSE $5::integer END AS max_size_bytes
            FROM stirring s LEFT JOIN lanes lane USING (account_id, stream) LEFT JOIN {_FACTS} ON true
        ), candidates AS MATERIALIZED (  -- those with room, so many from each route and kind that none hides another
            SELECT account_id, stream, due_at, route, bulk, route_room, max_size_bytes, place, turn FROM (
                SELECT account_id, stream, due_at, route, bulk, route_room, max_size_bytes,
                    row_number() OVER (PARTITION BY route, bulk ORDER BY nth, account_served_at, due_at) AS place,
                    row_number() OVER (ORDER BY nth, account_served_at, due_at) AS turn
                FROM (
                    SELECT account_id, stream, due_at, route, bulk, route_room, max_size_bytes,
                        row_number() OVER (PARTITION BY account_id, bulk ORDER BY served_at, due_at) AS nth,
                        (SELECT coalesce(max(served_at), '-infinity') FROM lanes
                         WHERE lanes.account_id = known.account_id AND lanes.bulk = known.bulk) AS account_served_at
                    FROM known
                    WHERE due_at <= now() AND NOT backed_off AND NOT paused AND route_room > 0
                        AND account_id <> ALL(CASE WHEN bulk THEN $6::uuid[] ELSE $3::uuid[] END)
                ) of_accounts
            ) open
            WHERE place <= route_room + {SPARE_LANES} ORDER BY place, turn LIMIT 2 * ($1 + {SPARE_LANES})
        ), examined AS MATERIALIZED (  -- when each is truly due (`head`), and how many jobs it could give
            SELECT account_id, stream, route, bulk, route_room, max_size_bytes, turn, head, (
                SELECT count(*) FROM (
                    SELECT FROM jobs
                    WHERE {_OF_LANE} AND next_attempt_at BETWEEN head AND now() AND size_bytes <= max_size_bytes
                    ORDER BY next_attempt_at
                    LIMIT least($1, 1 + 4 * $1 / siblings / (SELECT count(DISTINCT account_id) FROM candidates))
                ) due) AS waiting
            FROM (
                SELECT account_id, stream, due_at, route, bulk, route_room, max_size_bytes, turn,
                    count(*) OVER (PARTITION BY account_id, bulk) AS siblings
                FROM candidates
            ) lane, LATERAL (
                SELECT min(next_attempt_at) AS head FROM jobs WHERE {_OF_LANE} AND next_attempt_at >= lane.due_at
            ) first
        ), picked AS MATERIALIZED (
            SELECT account_id, stream, route, bulk, waiting, max_size_bytes, turn FROM (
                SELECT account_id, stream, route, bulk, route_room, waiting, max_size_bytes, turn,
                    row_number() OVER (PARTITION BY route, bulk ORDER BY turn) AS place
                FROM examined WHERE waiting > 0
            ) ready
            WHERE place <= route_room ORDER BY row_number() OVER (PARTITION BY bulk ORDER BY turn)
            LIMIT $1 * (SELECT count(DISTINCT bulk) FROM examined WHERE waiting > 0)
        ), written AS (  -- one row a lane: what was read, then its new due time, then whether it was served
            INSERT INTO lanes (account_id, stream, due_at, served_at, version, bulk)
            SELECT account_id, stream, min(due_at), max(served_at), coalesce(max(version), -1) + 1,
                coalesce(bool_or(bulk), false)
            FROM (
                SELECT account_id, stream, NULL AS due_at, served_at, version, woken AS changed, bulk FROM known
                UNION ALL
                SELECT account_id, stream, due_at, NULL, NULL, false, NULL FROM known
                WHERE (account_id, stream) NOT IN (SELECT account_id, stream FROM examined)
                UNION ALL
                SELECT account_id, stream, head, NULL, NULL, coalesce(head > now(), true), NULL FROM examined
                UNION ALL
                SELECT account_id, stream, NULL, clock_timestamp(), NULL, true, NULL FROM picked
            ) news
            GROUP BY 1, 2 HAVING bool_or(changed) ORDER BY 1, 2
            -- Whoever wrote the lane since it was read may know of a job that this statement cannot see.
            ON CONFLICT (account_id, stream) DO UPDATE SET version = lanes.version + 1, bulk = excluded.bulk,
                served_at = greatest(lanes.served_at, excluded.served_at),
                due_at = CASE WHEN lanes.version + 1 = excluded.version THEN excluded.due_at
                    ELSE least(lanes.due_at, excluded.due_at) END
        )
        SELECT account_id, stream, route, bulk, waiting, max_size_bytes, more FROM (
            SELECT set_config('synchronous_commit', 'off', true), (SELECT count(*) FROM wakeups) = {WAKEUP_BATCH}
                OR (SELECT count(*) FROM examined WHERE coalesce(head > now(), true)) >= {SPARE_LANES} AS more
            OFFSET 0
        ) summary LEFT JOIN picked ON true ORDER BY turn
        """,
        room.jobs,
        Jsonb(room.routes),
        room.full_accounts(bulk=False),
        room.small_only_accounts,
        room.max_size_bytes,
        room.full_accounts(bulk=True),
    )
    more = [row.pop("more") for row in rows]
    return Turn([Lane(**row) for row in rows if row["account_id"]], any(more))


async def lock_dealt(tx: Queries, lanes: Sequence[Lane]) -> list[Job]:
    """As many of each lane's due jobs as it was dealt, oldest first."""
    rows = await tx.fetch(
        f"""
        {SELECT_JOB}
        FROM json_to_recordset($1) AS lane (account_id uuid, stream text, dealt integer, max_size_bytes integer),
        LATERAL (
            SELECT {JOB_COLUMNS} FROM jobs
            WHERE {_OF_LANE} AND next_attempt_at <= now() AND size_bytes <= max_size_bytes
            ORDER BY next_attempt_at LIMIT dealt FOR UPDATE SKIP LOCKED
        ) {WITH_EMAIL}
        """,
        records(lanes),
    )
    return as_jobs(rows)


async def lock_probe(tx: Queries, route: str, room: Room) -> list[tuple[Job, bool]]:
    """With whether it is bulk, the route's due job with the fewest attempts.

    So an outage costs a small account no more than a large one.
    """
    rows = await tx.fetch(
        f"""
        WITH fewest AS MATERIALIZED (
            SELECT id, bulk FROM (
                SELECT account_id, stream, facts.bulk FROM lanes s, {_FACTS}
                WHERE due_at <= now() AND backed_off_until <= now() AND NOT paused AND route = $1
                    AND account_id <> ALL(CASE WHEN facts.bulk THEN $4::uuid[] ELSE $2::uuid[] END)
                ORDER BY random() LIMIT {PROBE_LANES}
            ) lane, LATERAL (
                SELECT id, attempts, next_attempt_at FROM jobs
                WHERE {_OF_LANE} AND next_attempt_at <= now() AND size_bytes <= $3
                ORDER BY next_attempt_at LIMIT {PROBE_JOBS}
            ) due
            ORDER BY attempts, next_attempt_at LIMIT 1
        )
        {SELECT_JOB}, (SELECT bulk FROM fewest) FROM (
            SELECT {JOB_COLUMNS} FROM jobs WHERE id = (SELECT id FROM fewest) AND ended_at IS NULL
                AND lease_token IS NULL FOR UPDATE SKIP LOCKED
        ) {WITH_EMAIL}
        """,
        route,
        room.full_accounts(bulk=False),
        room.max_size_bytes,
        room.full_accounts(bulk=True),
    )
    kinds = [row.pop("bulk") for row in rows]
    return list(zip(as_jobs(rows), kinds, strict=True))


async def back_off(db: Queries, reports: Iterable[AttemptReport]) -> None:
    """A report that is repeated after its lease has ended delays nothing."""
    await db.execute(
        """
        INSERT INTO lanes (account_id, stream, backed_off_until)
        SELECT account_id, stream, now() + make_interval(secs => max(seconds))
        FROM json_to_recordset($1) AS report (job_id uuid, token text, seconds float8)
            JOIN jobs ON id = job_id AND lease_token::text = token
        GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (account_id, stream) DO UPDATE SET
            backed_off_until = greatest(lanes.backed_off_until, excluded.backed_off_until)
        """,
        records(
            {"job_id": each.job_id, "token": each.token, "seconds": each.lane_back_off_seconds} for each in reports
        ),
    )
