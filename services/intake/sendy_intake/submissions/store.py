"""The SQL of a submission's steps. Each compares and sets on the submission's id and state."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sendy_common.db.database import Queries, Row, records
from sendy_intake.jobs.senders_store import may_send
from sendy_intake.submissions.draft import Draft

SWEEP_BATCH = 500

# Seconds until the account may send one more job of each kind asked for. It may run a second ahead of its limit.
_RATE_WAIT = """CASE WHEN rate_limit = 0 THEN 0 ELSE extract(epoch FROM greatest(
    CASE WHEN transactional > 0 THEN rate_clear_at END, CASE WHEN bulk > 0 THEN bulk_rate_clear_at END
) - clock_timestamp())::float8 + 1.0 / rate_limit - 1 END"""


@dataclass(slots=True)
class Claim:
    draft: Draft
    submission_id: str
    job_ids: list[str]
    acceptable: bool = True  # nothing in the draft itself is refused
    made_at: datetime | None = None  # by the database's clock

    @property
    def key_sha256(self) -> bytes:
        if self.draft.key:
            return hashlib.sha256(self.draft.key.encode()).digest()
        return self.submission_id.encode()


async def claim(db: Queries, claims: Sequence[Claim]) -> list[Row]:
    """Inserts each claim that policy allows and whose key is free. For each, returns whether it did, what
    policy says, and any earlier submission under the key."""
    rows = (
        {
            "position": position,
            "id": each.submission_id,
            "account_id": each.draft.account_id,
            "key_space": each.draft.key_space,
            "key_sha256": each.key_sha256,
            "fingerprint": each.draft.fingerprint,
            "job_ids": each.job_ids,
            "domains": {email.domain for email in each.draft.emails},
            "streams": {email.stream for email in each.draft.emails},
            "acceptable": each.acceptable,
        }
        for position, each in enumerate(claims)
    )
    found = await db.fetch(
        f"""
        WITH asked AS MATERIALIZED (
            SELECT position, id, account_id, key_space, job_ids, acceptable, paused, rate_limit, templates_revision,
                decode(key_sha256, 'base64') AS key_sha256, decode(fingerprint, 'base64') AS fingerprint,
                {_RATE_WAIT} AS rate_wait_seconds, bulk_streams, unknown_stream,
                (SELECT wanted FROM unnest(c.domains) wanted WHERE NOT {may_send("c.account_id", "wanted.wanted")}
                    LIMIT 1) AS unverified_domain
            FROM json_to_recordset($1) AS c (position integer, id uuid, account_id uuid, key_space text,
                    key_sha256 text, fingerprint text, job_ids uuid[], domains text[], streams text[],
                    acceptable boolean),
                LATERAL (
                    SELECT paused, rate_limit, rate_clear_at, bulk_rate_clear_at, templates_revision
                    FROM accounts WHERE accounts.id = c.account_id OFFSET 0
                ) account, LATERAL (
                    SELECT count(*) FILTER (WHERE kind = 'bulk') AS bulk,
                        count(*) FILTER (WHERE kind IS DISTINCT FROM 'bulk') AS transactional,
                        coalesce(array_agg(wanted) FILTER (WHERE kind = 'bulk'), '{{}}') AS bulk_streams,
                        min(wanted) FILTER (WHERE kind IS NULL AND wanted <> 'default') AS unknown_stream
                    FROM unnest(c.streams) wanted LEFT JOIN LATERAL (
                        SELECT kind FROM streams
                        WHERE wanted <> 'default' AND account_id = c.account_id AND name = wanted OFFSET 0
                    ) stream ON true
                ) kinds
        ), claimed AS (
            INSERT INTO submissions (id, account_id, key_space, key_sha256, fingerprint, job_ids)
            SELECT id, account_id, key_space, key_sha256, fingerprint, job_ids FROM asked
            WHERE acceptable AND NOT paused AND rate_wait_seconds <= 0 AND unverified_domain IS NULL
                AND unknown_stream IS NULL
            ORDER BY key_sha256, account_id, key_space
            ON CONFLICT (key_sha256, account_id, key_space) DO NOTHING
            RETURNING id
        )
        SELECT asked.id IN (SELECT id FROM claimed) AS claimed, paused, rate_limit, rate_wait_seconds,
            unverified_domain, bulk_streams, unknown_stream, templates_revision, clock_timestamp() AS now,
            earlier.id, earlier.state, earlier.fingerprint, earlier.job_ids
        FROM asked LEFT JOIN submissions earlier USING (key_sha256, account_id, key_space)
        ORDER BY position
        """,
        records(rows),
    )
    for each, row in zip(claims, found, strict=True):
        each.made_at = row["now"]
    return found


async def spend_rate(db: Queries, account_id: str, transactional_jobs: int, bulk_jobs: int) -> bool:
    """Takes the jobs from the account's allowance of each kind if it has room for one. The rest become a debt."""
    spent = await db.execute(
        f"""
        UPDATE accounts SET
            rate_clear_at = greatest(rate_clear_at, now())
                + make_interval(secs => coalesce(transactional::float8 / nullif(rate_limit, 0), 0)),
            bulk_rate_clear_at = greatest(bulk_rate_clear_at, now())
                + make_interval(secs => coalesce(bulk::float8 / nullif(rate_limit, 0), 0))
        FROM (SELECT $2::integer AS transactional, $3::integer AS bulk) counted
        WHERE id = $1 AND {_RATE_WAIT} <= 0
        """,
        account_id,
        transactional_jobs,
        bulk_jobs,
    )
    return spent > 0


async def abort(db: Queries, submission_ids: Sequence[str]) -> list[Row]:
    """Returns those that are now aborted, which is all but the committed and the dropped."""
    return await db.fetch(
        """
        UPDATE submissions SET state = 'aborted' WHERE id = ANY(ARRAY(
            SELECT id FROM submissions WHERE id = ANY($1) AND state <> 'committed' ORDER BY id FOR UPDATE))
        RETURNING id AS submission_id, account_id
        """,
        list(submission_ids),
    )


async def drop(db: Queries, submission_ids: Sequence[str]) -> None:
    await db.execute(
        """
        DELETE FROM submissions WHERE id = ANY(ARRAY(
            SELECT id FROM submissions WHERE id = ANY($1) AND state = 'aborted' ORDER BY id FOR UPDATE))
        """,
        list(submission_ids),
    )


async def find_abandoned(db: Queries, pending_for: timedelta) -> list[str]:
    rows = await db.fetch(
        """
        SELECT id FROM submissions
        WHERE state <> 'committed' AND (state = 'aborted' OR created_at < now() - $1::interval)
        ORDER BY id LIMIT $2
        """,
        pending_for,
        SWEEP_BATCH,
    )
    return [row["id"] for row in rows]
