"""The SQL that erases emails, finds those to erase, and keeps the list of erased ones."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import func, select

from sendy_common.db.database import Blobs, Queries, Row
from sendy_intake.tables import jobs


async def find_by_recipient(db: Queries, account_id: str, recipient_key: str, limit: int) -> list[str]:
    """An empty `account_id` means all accounts."""
    query = select(jobs.c.id).where(jobs.c.recipient_key == recipient_key)
    if account_id:
        # Spelt to suit only `jobs_to_recipient`, so that other accounts' mail to the address is not read.
        same_hash = func.hashtext(jobs.c.recipient_key) == func.hashtext(recipient_key)
        query = select(jobs.c.id).where(jobs.c.account_id == account_id, same_hash)
        query = query.where(jobs.c.recipient_key.concat("") == recipient_key)
    return [row["id"] for row in await db.fetch(query.limit(limit))]


async def older_jobs(db: Queries, account_id: str, before_id: str, limit: int) -> list[Row]:
    """Newest first. An empty `account_id` means all accounts."""
    query = select(jobs.c.id, jobs.c.email_id).where(jobs.c.id < before_id).order_by(jobs.c.id.desc()).limit(limit)
    return await db.fetch(query.where(jobs.c.account_id == account_id) if account_id else query)


async def find_by_text(db: Queries, email_ids: Sequence[str], pattern: str, *, also: Sequence[str]) -> list[str]:
    """The first job of each of these emails that is not erased yet, and matches or is in `also`."""
    rows = await db.fetch(
        """
        SELECT job_ids[1] AS id FROM emails WHERE id = ANY($1::uuid[]) AND sender <> '' AND (
            concat_ws(' ', sender, envelope_sender, subject, message_id, idempotency_key, request_id, tags::text)
                ~* $2::text
            OR id = ANY($3::uuid[]))
        """,
        list(email_ids),
        pattern,
        list(also),
    )
    return [row["id"] for row in rows]


async def emails_of(db: Queries, job_ids: Sequence[str]) -> list[str]:
    rows = await db.fetch("SELECT DISTINCT email_id FROM jobs WHERE id = ANY($1::uuid[])", list(job_ids))
    return [row["email_id"] for row in rows]


async def lock_jobs_of(tx: Queries, email_ids: Collection[str]) -> list[Row]:
    """Whoever erases an email has all its jobs locked, so none is changed meanwhile from what the email was."""
    return await tx.fetch(
        """
        SELECT id, email_id, account_id, recipient <> '' AS keeps_recipient, status, updated_at FROM jobs
        WHERE id = ANY(ARRAY(SELECT unnest(job_ids) FROM emails WHERE emails.id = ANY($1::uuid[])))
        ORDER BY id FOR UPDATE
        """,
        list(email_ids),
    )


async def erase_recipients(tx: Queries, job_ids: Sequence[str]) -> None:
    await tx.execute("UPDATE jobs SET recipient = '', recipient_key = '' WHERE id = ANY($1::uuid[])", list(job_ids))


async def erase_emails(tx: Queries, email_ids: Collection[str], still_to_send: Collection[str]) -> None:
    """Those that are `still_to_send` keep their body and envelope sender. Safe to repeat."""
    # First, since the key and the tags are how these rows are found. `policy.matches` computes the same hash.
    await tx.execute(
        """
        WITH untagged AS (
            DELETE FROM email_tags USING emails, jsonb_array_elements(tags) tag WHERE emails.id = ANY($1::uuid[])
                AND tag_key = key_of_tag(tag ->> 'name', tag ->> 'value') AND last_job_id = ANY(job_ids)
        )
        UPDATE submissions SET fingerprint = sha256(key_sha256 || fingerprint)
        WHERE length(fingerprint) > 32 AND id = ANY(ARRAY(
            SELECT s.id FROM emails e JOIN jobs j ON j.id = e.job_ids[1] JOIN submissions s
                ON (s.key_sha256, s.account_id) = (sha256(convert_to(e.idempotency_key, 'UTF8')), j.account_id)
            WHERE e.id = ANY($1::uuid[]) AND j.id = ANY(s.job_ids)))
        """,
        list(email_ids),
    )
    await tx.execute(
        """
        WITH their_jobs AS (
            SELECT ARRAY(SELECT unnest(job_ids) FROM emails WHERE id = ANY($1::uuid[])) AS ids
        ), errors AS (
            UPDATE jobs SET error_message = '' WHERE id = ANY((SELECT ids FROM their_jobs)::uuid[])
                AND error_message <> ''
        ), timelines AS (
            UPDATE job_events SET detail = '', error_message = ''
            WHERE job_id = ANY((SELECT ids FROM their_jobs)::uuid[]) AND (detail <> '' OR error_message <> '')
        ), sent AS (
            DELETE FROM bodies WHERE email_id = ANY($1::uuid[]) AND email_id <> ALL($2::uuid[])
        )
        UPDATE emails SET sender = '', subject = '', message_id = '', idempotency_key = '', request_id = '',
            tags = '[]', envelope_sender = CASE WHEN id = ANY($2::uuid[]) THEN envelope_sender ELSE '' END
        WHERE id = ANY($1::uuid[])
        """,
        list(email_ids),
        list(still_to_send),
    )


async def already_erased(db: Queries, email_ids: Collection[str]) -> set[str]:
    rows = await db.fetch("SELECT email_id FROM erased_emails WHERE email_id = ANY($1::uuid[])", list(email_ids))
    return {row["email_id"] for row in rows}


async def begin(tx: Queries, email_ids: Collection[str]) -> None:
    await tx.execute(
        """
        INSERT INTO erased_emails (email_id) SELECT unnest($1::uuid[])
        ON CONFLICT (email_id) DO UPDATE SET erased_at = excluded.erased_at, stage = excluded.stage
        """,
        list(email_ids),
    )


async def set_stages(db: Queries, email_ids: Collection[str], waiting: Collection[str]) -> None:
    await db.execute(
        """
        UPDATE erased_emails SET stage = CASE WHEN email_id = ANY($2::uuid[]) THEN 'waiting' ELSE 'done' END
        WHERE email_id = ANY(ARRAY(
            SELECT email_id FROM erased_emails WHERE email_id = ANY($1::uuid[]) FOR UPDATE SKIP LOCKED))
        """,
        list(email_ids),
        list(waiting),
    )


async def unfinished(db: Queries, limit: int) -> list[str]:
    """Those whose erasure was cut short, or was waiting for a job that has now ended."""
    rows = await db.fetch(
        """
        SELECT email_id FROM erased_emails erased WHERE stage <> 'done' AND (stage = 'begun' OR NOT EXISTS (
            SELECT FROM emails JOIN jobs ON jobs.id = ANY(job_ids)
            WHERE emails.id = erased.email_id AND ended_at IS NULL OFFSET 0))
        LIMIT $1
        """,
        limit,
    )
    return [row["email_id"] for row in rows]


async def list_erased(db: Queries, erased_at: datetime, after_email_id: str, emails: int) -> list[Row]:
    """A row for each job of so many emails."""
    return await db.fetch(
        """
        SELECT erased_at, page.email_id, jobs.id, account_id, recipient <> '' AS keeps_recipient FROM (
            SELECT erased_at, email_id FROM erased_emails WHERE (erased_at, email_id) > ($1::timestamptz, $2::uuid)
            ORDER BY erased_at, email_id LIMIT $3
        ) page JOIN emails ON emails.id = page.email_id JOIN jobs ON jobs.id = ANY(job_ids)
        ORDER BY erased_at, page.email_id
        """,
        erased_at,
        after_email_id,
        emails,
    )


async def lock_unpublished(
    tx: Queries, account_ids: Collection[str], written_before: datetime, after_id: int, limit: int
) -> list[Row]:
    return await tx.fetch(
        """
        SELECT id, events FROM outbox WHERE id > $3::bigint AND account_id = ANY($1::uuid[]) AND created_at < $2
        ORDER BY id LIMIT $4 FOR UPDATE
        """,
        list(account_ids),
        written_before,
        after_id,
        limit,
    )


async def replace_unpublished(tx: Queries, row_id: int, events: Sequence[bytes]) -> None:
    await tx.execute("UPDATE outbox SET events = $2::bytea[] WHERE id = $1::bigint", row_id, Blobs(events))
