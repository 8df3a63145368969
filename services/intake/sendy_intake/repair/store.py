"""The SQL of a repair. Its working lists are temporary tables, so that its memory does not grow with them."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Table, delete, select, tuple_, update

from sendy_common.db.database import Queries, Row, records
from sendy_common.fields import LOWEST_ID, new_id
from sendy_intake.jobs.lifecycle import OUTCOME_UNKNOWN, Job
from sendy_intake.jobs.store import BATCH_JOBS
from sendy_intake.submissions.revived_keys import REVIVED
from sendy_intake.tables import accounts, domains, job_events, jobs, streams

OUTBOX_ROWS = 20


async def begin(tx: Queries) -> datetime | None:
    """Returns when the newest job was made."""
    await tx.execute(
        """
        CREATE TEMPORARY TABLE revived (id uuid PRIMARY KEY, key_spaces text[], key_sha256 bytea, fingerprint bytea)
        ON COMMIT DROP
        """
    )
    await tx.execute("CREATE TEMPORARY TABLE caught_up (id uuid PRIMARY KEY) ON COMMIT DROP")
    # The unfinished jobs of which no event has been seen yet.
    await tx.execute("CREATE TEMPORARY TABLE untold (id uuid PRIMARY KEY) ON COMMIT DROP")
    await tx.execute(
        "INSERT INTO untold SELECT id FROM jobs WHERE next_attempt_at IS NOT NULL OR status = 'processing'"
    )
    newest: datetime | None = await tx.fetchval(select(jobs.c.created_at).order_by(jobs.c.id.desc()).limit(1))
    return newest


async def unpublished(tx: Queries, outbox: Table) -> AsyncIterator[list[bytes]]:
    rest = select(outbox.c.id, outbox.c.events).order_by(outbox.c.id).limit(OUTBOX_ROWS)
    last_id = -1
    while rows := await tx.fetch(rest.where(outbox.c.id > last_id)):
        yield [event for row in rows for event in row["events"]]
        last_id = rows[-1]["id"]


async def note_told(tx: Queries, job_ids: Iterable[str]) -> None:
    await tx.execute("DELETE FROM untold WHERE id = ANY($1::uuid[])", list(job_ids))


async def note_caught_up(tx: Queries, job_ids: Iterable[str]) -> int:
    """Returns how many had not been counted yet, as caught up or as revived."""
    return await tx.execute(
        """
        INSERT INTO caught_up SELECT changed FROM unnest($1::uuid[]) changed
        WHERE NOT EXISTS (SELECT FROM revived WHERE id = changed) ON CONFLICT DO NOTHING
        """,
        list(job_ids),
    )


async def states(tx: Queries, job_ids: Iterable[str]) -> dict[str, tuple[int, str, str]]:
    """Each job's sequence, status and delivery status."""
    rows = await tx.fetch(
        "SELECT id, sequence, status, delivery_status FROM jobs WHERE id = ANY($1::uuid[])", list(job_ids)
    )
    return {row["id"]: (row["sequence"], row["status"], row["delivery_status"]) for row in rows}


async def add_emails(tx: Queries, revived: Sequence[Job]) -> None:
    """An email's jobs come by different partitions, so each adds itself. Their ids are in the recipients' order."""
    names = """sender, domain, envelope_sender, subject, message_id, idempotency_key, request_id, scheduled_at,
        to_count, template, template_version, resend_of"""
    emails: dict[str, Row] = {}
    for job in revived:
        email = {name: getattr(job, name) for name in map(str.strip, names.split(","))}
        email |= {"id": job.email_id, "tags": msgspec.Raw(job.tags_json), "job_ids": []}
        emails.setdefault(job.email_id, email)["job_ids"].append(job.id)
    await tx.execute(
        f"""
        INSERT INTO emails (id, job_ids, tags, {names})
        SELECT id, ARRAY(SELECT unnest(job_ids) ORDER BY 1), tags, {names}
        FROM json_populate_recordset(NULL::emails, $1)
        ON CONFLICT (id) DO UPDATE SET job_ids = ARRAY(SELECT unnest(emails.job_ids || excluded.job_ids) ORDER BY 1)
        """,
        records(emails.values()),
    )
    await tx.execute(
        """
        INSERT INTO revived SELECT id, key_spaces, decode(key_sha256, 'hex'), decode(fingerprint, 'hex')
        FROM json_to_recordset($1) AS r (id uuid, key_spaces text[], key_sha256 text, fingerprint text)
        """,
        records(map(_key_of, revived)),
    )


def _key_of(job: Job) -> Row:
    """Events of 0.1.0 do not say which way the key came."""
    spaces = [] if not job.idempotency_key else [job.key_space] if job.key_space else ["api", "smtp"]
    key_sha256, fingerprint = hashlib.sha256(job.idempotency_key.encode()).hexdigest(), REVIVED + job.keyed_fingerprint
    return {"id": job.id, "key_spaces": spaces, "key_sha256": key_sha256, "fingerprint": fingerprint.hex()}


async def index_revived(tx: Queries) -> None:
    """Once all of them are there: their idempotency keys, and their tags as `submissions/store.py` lists them."""
    await tx.execute("ANALYZE revived")
    await tx.execute(
        """
        INSERT INTO submissions (id, account_id, key_space, key_sha256, fingerprint, job_ids, created_at)
        SELECT gen_random_uuid(), account_id, key_space, key_sha256, fingerprint, array_agg(id ORDER BY id), created_at
        FROM revived JOIN jobs USING (id), unnest(key_spaces) key_space
        GROUP BY account_id, key_space, key_sha256, fingerprint, created_at ORDER BY created_at ON CONFLICT DO NOTHING
        """
    )
    await tx.execute(
        """
        INSERT INTO email_tags (tag_key, last_job_id, account_id, email_id)
        SELECT key_of_tag(tag ->> 'name', tag ->> 'value'), max(jobs.id::text)::uuid, account_id, email_id
        FROM revived JOIN jobs USING (id) JOIN emails ON emails.id = email_id, jsonb_array_elements(tags) tag
        GROUP BY 1, account_id, email_id, left(jobs.id::text, 13) ON CONFLICT DO NOTHING
        """
    )


async def without_bodies(tx: Queries) -> AsyncIterator[list[str]]:
    """The revived jobs that have not ended."""
    last_id = LOWEST_ID
    while rows := await tx.fetch(
        "SELECT id FROM revived JOIN jobs USING (id) WHERE id > $1 AND ended_at IS NULL ORDER BY id LIMIT $2",
        last_id,
        BATCH_JOBS,
    ):
        yield [row["id"] for row in rows]
        last_id = rows[-1]["id"]


async def may_have_gone(tx: Queries, *, went_back: bool, history_is_whole: bool) -> AsyncIterator[list[str]]:
    """The unfinished jobs whose sending or canceling may have been lost.

    The last events before a loss never reach Kafka, so that is any job that has been free to go: it is due, and no
    pause is older than that. Of a job that Kafka has never heard of, it knows nothing at all.
    """
    await tx.execute("CREATE TEMPORARY TABLE doubtful (id uuid PRIMARY KEY) ON COMMIT DROP")
    await tx.execute(
        """
        INSERT INTO doubtful SELECT id FROM jobs, LATERAL (
            SELECT status = 'processing' OR error_code = 'attempt_interrupted' AS begun,
                coalesce(next_attempt_at <= clock_timestamp(), false) AS due,
                (SELECT min(coalesce(paused_at, '-infinity')) FROM (
                    SELECT paused, paused_at FROM accounts WHERE accounts.id = jobs.account_id UNION ALL
                    SELECT paused, paused_at FROM streams WHERE account_id = jobs.account_id AND name = stream
                ) pauses WHERE paused) AS paused_since) facts
        WHERE (next_attempt_at IS NOT NULL OR status = 'processing')
            AND error_code <> $3 AND (
                $1 AND (begun OR due AND (paused_since IS NULL OR paused_since > next_attempt_at))
                OR EXISTS (SELECT FROM untold WHERE untold.id = jobs.id)
                    AND (begun OR due AND paused_since IS NULL OR NOT $2))
        """,
        went_back,
        history_is_whole,
        OUTCOME_UNKNOWN,
    )
    last_id = LOWEST_ID
    while rows := await tx.fetch("SELECT id FROM doubtful WHERE id > $1 ORDER BY id LIMIT $2", last_id, BATCH_JOBS):
        yield [row["id"] for row in rows]
        last_id = rows[-1]["id"]


async def add_grants(tx: Queries, grants: Sequence[Row]) -> list[Row]:
    """Leaves the balances to `settle`. Returns those that were missing."""
    return await tx.fetch(
        """
        INSERT INTO grants (id, account_id, amount, reference, created_at)
        SELECT id, account_id, amount, reference, created_at FROM json_populate_recordset(NULL::grants, $1)
        ON CONFLICT DO NOTHING RETURNING account_id, amount
        """,
        records(grants),
    )


async def settle(tx: Queries, granted: Mapping[str, int], taken: Mapping[str, int], loan_reference: str) -> int:
    """Adds to each balance at once, since it may never be overdrawn. Returns how many accounts needed a loan for
    mail that they sent on a grant that is lost."""
    changes = (
        {"account_id": each, "loan_id": new_id(), "more_granted": granted.get(each, 0), "more": taken.get(each, 0)}
        for each in {*granted, *taken}
    )
    return await tx.execute(
        """
        WITH changes AS MATERIALIZED (
            SELECT account_id, loan_id, more_granted, more, greatest(0, taken + more - granted - more_granted) AS loan
            FROM json_to_recordset($1) AS c (account_id uuid, loan_id uuid, more_granted bigint, more bigint)
            JOIN balances USING (account_id) ORDER BY account_id FOR NO KEY UPDATE OF balances
        ), settled AS (
            UPDATE balances SET granted = granted + more_granted + loan, taken = taken + more
            FROM changes WHERE balances.account_id = changes.account_id
        )
        INSERT INTO grants (id, account_id, amount, reference)
        SELECT loan_id, account_id, loan, $2 FROM changes WHERE loan > 0
        """,
        records(changes),
        loan_reference,
    )


async def take_domain(tx: Queries, domain_id: str) -> bool:
    owned = update(domains).where(domains.c.id == domain_id, domains.c.status.in_(("verified", "unverified")))
    return await tx.execute(owned.values(status="transferred", trusted=False)) > 0


async def delete_domain(tx: Queries, domain_id: str) -> bool:
    return await tx.execute(delete(domains).where(domains.c.id == domain_id)) > 0


async def set_retention(tx: Queries, account_id: str, days: int) -> bool:
    """Tells whether that is a change."""
    other = update(accounts).where(accounts.c.id == account_id, accounts.c.retention_days != days)
    return await tx.execute(other.values(retention_days=days)) > 0


async def date_pause(tx: Queries, account_id: str, stream: str | None, paused_at: datetime) -> None:
    """For a pause that was applied again, of that stream or else of the account."""
    named = (streams.c.account_id == account_id) & (streams.c.name == stream) if stream else accounts.c.id == account_id
    table = streams if stream else accounts
    await tx.execute(update(table).where(named, table.c.paused_at > paused_at).values(paused_at=paused_at))


async def count_bounces_since(tx: Queries, account_id: str, resumed_at: datetime) -> None:
    """Or the bounces that paused an account would pause it again. The second allows for two clocks."""
    behind = (accounts.c.id == account_id) & (accounts.c.counted_since < resumed_at - timedelta(seconds=1))
    await tx.execute(update(accounts).where(behind).values(counted_since=resumed_at))


async def closed_accounts(tx: Queries) -> list[Row]:
    erase = accounts.c.erasing | accounts.c.erased_at.is_not(None)
    return await tx.fetch(select(accounts.c.id, erase.label("erase")).where(accounts.c.closed_at.is_not(None)))


async def still_open(tx: Queries, account_ids: Iterable[str]) -> list[str]:
    rows = await tx.fetch("SELECT id FROM accounts WHERE id = ANY($1::uuid[]) AND closed_at IS NULL", list(account_ids))
    return [row["id"] for row in rows]


async def count_unknown_keys(tx: Queries, key_ids: Iterable[str]) -> int:
    unknown = """SELECT count(*) FROM unnest($1::uuid[]) made WHERE NOT EXISTS (SELECT FROM api_keys WHERE id = made)
        AND NOT EXISTS (SELECT FROM revoked_keys WHERE id = made)"""
    return int(await tx.fetchval(unknown, list(key_ids)))


async def opt_outs(tx: Queries, since: datetime) -> AsyncIterator[list[Row]]:
    """The bounces, complaints and unsubscribes in the timelines."""
    key = tuple_(job_events.c.job_id, job_events.c.sequence)
    found = (
        select(*job_events.c["job_id", "sequence", "id", "type", "time"])
        .add_columns(*jobs.c["account_id", "recipient_key", "stream"])
        .join_from(job_events, jobs, jobs.c.id == job_events.c.job_id)
        .where(job_events.c.type.in_(("job.bounced", "job.complained", "job.unsubscribed")))
        .where(job_events.c.time > since, jobs.c.recipient_key != "")
        .order_by(job_events.c.job_id, job_events.c.sequence)
        .limit(BATCH_JOBS)
    )
    last = (LOWEST_ID, 0)
    while rows := await tx.fetch(found.where(key > last)):
        yield rows
        last = (rows[-1]["job_id"], rows[-1]["sequence"])
