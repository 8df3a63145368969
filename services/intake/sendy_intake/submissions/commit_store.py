"""The statement that commits submissions. It is one, since the caller waits for every round trip."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from sendy_common.db.database import Blobs, Connection, Queries, Row, records
from sendy_intake.jobs import senders_store
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions.body_copy import copy_blobs
from sendy_intake.submissions.store import Claim

_EMAIL_COLUMNS = """id, job_ids, sender, domain, envelope_sender, subject, message_id, idempotency_key, tags,
    request_id, scheduled_at, to_count"""
_ALL_CLEAR = "NOT EXISTS (SELECT FROM obstacles)"
_SENDERS = "(SELECT DISTINCT account_id AS sender_id, domain AS sender_name FROM asked) senders"


class Obstacle(NamedTuple):
    kind: Literal["domain", "stream", "not_pending"]
    name: str


# The parts of `obstacles` run in order, so domains are locked first, then streams, then submissions.
_COMMIT = f"""
    WITH asked AS MATERIALIZED (
        SELECT submission_id, account_id, domain, stream
        FROM json_to_recordset($5) AS a (submission_id uuid, account_id uuid, domain text, stream text)
    ), obstacles AS MATERIALIZED (
        SELECT submission_id, 'domain' AS kind, domain AS name FROM asked
        WHERE (account_id, domain) NOT IN (SELECT sender_id, sender_name FROM ({senders_store.locking(_SENDERS)}) may)
        UNION ALL
        SELECT submission_id, 'stream', stream FROM asked WHERE stream <> 'default' AND NOT EXISTS (
            SELECT FROM streams WHERE account_id = asked.account_id AND name = stream OFFSET 0 FOR KEY SHARE)
        UNION ALL
        SELECT submission_id, 'not_pending', '' FROM asked WHERE submission_id <> ALL(ARRAY(
            SELECT id FROM submissions WHERE id = ANY(ARRAY(SELECT submission_id FROM asked)) AND state = 'pending'
            ORDER BY id FOR UPDATE))
    ), committed AS (
        UPDATE submissions SET state = 'committed'
        WHERE id = ANY(ARRAY(SELECT submission_id FROM asked)) AND {_ALL_CLEAR}
    ), described AS (
        INSERT INTO emails ({_EMAIL_COLUMNS})
        SELECT {_EMAIL_COLUMNS} FROM json_populate_recordset(NULL::emails, $6) WHERE {_ALL_CLEAR}
    ), stored AS (
        INSERT INTO bodies (email_id, content)
        SELECT id, content FROM ROWS FROM (json_to_recordset($6) AS (id uuid), unnest($7::bytea[])) AS b (id, content)
        WHERE content IS NOT NULL AND {_ALL_CLEAR}
    ), {job_store.inserting(_ALL_CLEAR)}
    SELECT submission_id, kind, name FROM obstacles
"""


async def commit(
    db: Queries, claims: Sequence[Claim], jobs: Sequence[Job], *, with_bodies: bool = True
) -> dict[str, Obstacle]:
    """Commits all the claims with these jobs, or none. Returns the first obstacle of each claim that has one."""
    asked = {
        (each.submission_id, each.draft.account_id, e.domain, e.stream) for each in claims for e in each.draft.emails
    }
    rows = await db.fetch(
        _COMMIT,
        *job_store.insert_arguments(jobs),
        records(dict(zip(("submission_id", "account_id", "domain", "stream"), row, strict=True)) for row in asked),
        records(row for each in claims for row in _email_rows(each)),
        Blobs(email.content for each in claims for email in each.draft.emails if with_bodies),
    )
    return {row["submission_id"]: Obstacle(row["kind"], row["name"]) for row in reversed(rows)}


async def copy_bodies(tx: Connection, claims: Sequence[Claim]) -> None:
    bodies = ((email.id, email.content) for each in claims for email in each.draft.emails)
    await copy_blobs(tx, "bodies (email_id, content)", bodies)


def _email_rows(claim: Claim) -> Iterator[Row]:
    job_ids = iter(claim.job_ids)
    for email in claim.draft.emails:
        yield {
            "id": email.id,
            "job_ids": [next(job_ids) for _ in email.recipients],
            "sender": email.sender,
            "domain": email.domain,
            "envelope_sender": email.envelope_sender,
            "subject": email.subject,
            "message_id": email.message_id,
            "idempotency_key": claim.draft.key,
            "tags": msgspec.Raw(email.tags_json),
            "request_id": claim.draft.request_id,
            "scheduled_at": email.scheduled_at,
            "to_count": email.to_count,
        }
