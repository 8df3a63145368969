"""The one statement that takes submissions: their keys, credits, rate, messages and jobs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec
from psycopg.types.json import Json

from sendy_common.db.database import Blobs, Queries, Row, records
from sendy_common.fields import millisecond_of, new_id
from sendy_intake.jobs import senders_store
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.body_cipher import SealedBody
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions.draft import Draft

_EMAIL_COLUMNS = """id, job_ids, sender, domain, envelope_sender, subject, message_id, idempotency_key, tags,
    request_id, scheduled_at, to_count, template, template_version, resend_of"""
# How many jobs the account may send now. It may run a second ahead of its limit.
_RATE_ROOM = "rate_limit * (1 - greatest(0, extract(epoch FROM {} - clock_timestamp())::float8))"


def _facts(account: str, asked: str, *, lock: bool) -> str:
    """`WITH` queries that end in `facts`, the one row that `policy.refusal` reads. `asked` is made by `_asked`.

    With `lock`, the domains, the streams and then the balance are locked, in that order.
    """
    senders = f"""(SELECT {account} AS sender_id, sender_name
        FROM json_array_elements_text({asked} -> 'domains') sender_name) senders"""
    return f"""
        sending AS MATERIALIZED (
            SELECT ARRAY(SELECT sender_name FROM ({senders_store.signers(senders, lock=lock)}) signers) AS domains,
                coalesce(array_agg(key) FILTER (WHERE kind IS NULL AND key <> 'default'), '{{}}') AS unknown_streams,
                coalesce(array_agg(key) FILTER (WHERE kind = 'bulk'), '{{}}') AS bulk_streams,
                coalesce(jsonb_object_agg(key, ARRAY[track_opens, track_clicks])
                    FILTER (WHERE track_opens OR track_clicks), '{{}}') AS tracking,
                coalesce(sum(value::integer) FILTER (WHERE kind = 'bulk'), 0) AS bulk_jobs, sum(value::integer) AS jobs
            FROM json_each_text({asked} -> 'jobs_by_stream') LEFT JOIN LATERAL (
                SELECT kind, track_opens, track_clicks FROM streams WHERE account_id = {account} AND name = key
                    AND (key <> 'default' OR json_array_length({asked} -> 'trackable') > 0)
                OFFSET 0 {"FOR KEY SHARE" if lock else ""}
            ) stream ON true
        ), facts AS MATERIALIZED (
            SELECT domains, unknown_streams, bulk_streams, tracking, bulk_jobs, jobs,
                account_id, granted, taken, low_at, stop_count, rate_limit,
                {_RATE_ROOM.format("rate_clear_at")} AS rate_room,
                {_RATE_ROOM.format("bulk_rate_clear_at")} AS bulk_room,
                paused, closed_at IS NOT NULL AS closed, templates_revision, now() AS now,
                ARRAY(
                    SELECT id::text FROM json_array_elements_text({asked} -> 'api_keys') used, LATERAL (
                        SELECT id FROM revoked_keys WHERE id = used::uuid AND leaked_at IS NOT NULL OFFSET 0) leaked
                ) AS leaked_keys,
                ARRAY(
                    SELECT key_space || ' ' || key_sha256
                    FROM json_to_recordset({asked} -> 'keys') AS k (key_space text, key_sha256 text)
                    WHERE EXISTS (
                        SELECT FROM submissions s WHERE s.key_sha256 = decode(k.key_sha256, 'hex')
                            AND s.account_id = {account} AND s.key_space = k.key_space OFFSET 0)
                ) AS used_keys
            FROM sending, LATERAL (
                SELECT account_id, granted, taken, low_at, stop_count, rate_limit, rate_clear_at, bulk_rate_clear_at
                FROM balances WHERE account_id = {account} AND jobs > 0 OFFSET 0 {"FOR NO KEY UPDATE" if lock else ""}
            ) balance, LATERAL (
                SELECT paused, closed_at, templates_revision FROM accounts WHERE id = {account} OFFSET 0
            ) account
        )"""


_FACTS = """domains, unknown_streams, bulk_streams, account_id, granted, taken, low_at, stop_count, rate_limit,
    rate_room, bulk_room, paused, closed, templates_revision, now, leaked_keys, used_keys, tracking"""
_REVIEW = f"WITH {_facts('$1::uuid', '$2::json', lock=False)} SELECT {_FACTS} FROM facts"

_CLEAR = "EXISTS (SELECT FROM clear)"
# Only the locked balance shows what committed while the statement waited for it. So a new stop shows as a changed
# count, and the statement must be run again. A twin's new key breaks the unique index.
_ENQUEUE = f"""
    WITH {_facts("$5::uuid", "$6::json", lock=True)}, clear AS MATERIALIZED (
        SELECT granted, taken, jobs, bulk_jobs, stop_count FROM facts
        WHERE NOT (paused OR closed) AND used_keys = '{{}}' AND leaked_keys = '{{}}' AND unknown_streams = '{{}}'
            AND NOT tracking ?| ARRAY(SELECT json_array_elements_text($6 -> 'trackable'))
            AND cardinality(domains) = json_array_length($6 -> 'domains')
            AND stop_count = coalesce($9::integer, (SELECT stop_count FROM balances WHERE account_id = $5))
            AND granted - taken >= jobs
            AND ($9 IS NOT NULL OR low_at IS NULL OR low_at NOT BETWEEN granted - taken - jobs + 1 AND granted - taken)
            AND (rate_limit = 0 OR bulk_jobs = jobs OR rate_room >= least(jobs - bulk_jobs, $10::integer))
            AND (rate_limit = 0 OR bulk_jobs = 0 OR bulk_room >= least(bulk_jobs, $10))
    ), paid AS (
        UPDATE balances SET granted = clear.granted, taken = clear.taken + jobs,
            rate_clear_at = greatest(rate_clear_at, now())
                + make_interval(secs => coalesce((jobs - bulk_jobs)::float8 / nullif(rate_limit, 0), 0)),
            bulk_rate_clear_at = greatest(bulk_rate_clear_at, now())
                + make_interval(secs => coalesce(bulk_jobs::float8 / nullif(rate_limit, 0), 0))
        FROM clear WHERE account_id = $5
    ), keyed AS (
        INSERT INTO submissions (id, account_id, key_space, key_sha256, fingerprint, job_ids)
        SELECT id, $5, key_space, decode(key_sha256, 'hex'), decode(fingerprint, 'base64'), job_ids
        FROM json_to_recordset($6 -> 'keys')
            AS k (id uuid, key_space text, key_sha256 text, fingerprint text, job_ids uuid[])
        WHERE {_CLEAR}
    ), given AS MATERIALIZED (
        SELECT {_EMAIL_COLUMNS}, stream, tagged_runs, content, sealed_key FROM ROWS FROM (
            json_to_recordset($7) AS (id uuid, job_ids uuid[], sender text, domain text, envelope_sender text,
                subject text, message_id text, idempotency_key text, tags jsonb, request_id text,
                scheduled_at timestamptz, to_count smallint, template text, template_version integer,
                resend_of uuid, stream text, tagged_runs uuid[]),
            unnest($8::bytea[]), unnest($11::bytea[])
        ) AS e ({_EMAIL_COLUMNS}, stream, tagged_runs, content, sealed_key) WHERE {_CLEAR}
    ), described AS (
        INSERT INTO emails ({_EMAIL_COLUMNS}, viewable)
        SELECT {_EMAIL_COLUMNS}, stream = ANY(ARRAY(SELECT name FROM streams WHERE account_id = $5 AND viewable))
        FROM given
    ), stored AS (
        INSERT INTO bodies (email_id, content, sealed_key)
        SELECT id, content, sealed_key FROM given WHERE content IS NOT NULL
    ), tagged AS (
        INSERT INTO email_tags (tag_key, last_job_id, account_id, email_id)
        SELECT key_of_tag(tag ->> 'name', tag ->> 'value'), last_job_id, $5, id
        FROM given, unnest(tagged_runs) last_job_id, jsonb_array_elements(tags) tag ON CONFLICT DO NOTHING
    ), {job_store.inserting(_CLEAR, "(SELECT stop_count FROM clear)")}
    SELECT {_CLEAR} AS stored, {_FACTS} FROM facts
"""


def key_name(draft: Draft) -> str:
    """As `used_keys` in the facts has it."""
    return f"{draft.key_space} {draft.key_sha256.hex()}"


async def review(db: Queries, drafts: Sequence[Draft]) -> Row:
    """The facts about one account's drafts. It locks and changes nothing."""
    [facts] = await db.fetch(_REVIEW, drafts[0].account_id, _asked(drafts))
    return facts


async def enqueue(
    db: Queries,
    drafts: Sequence[Draft],
    jobs: Sequence[Job],
    bodies: Sequence[SealedBody],
    *,
    stop_count: int | None = None,
) -> Row:
    """Stores all of one account's drafts with these jobs, or nothing. Returns the facts, and `stored`.

    `bodies` has one for each email, or none if they are stored apart.

    A lone draft needs room in the rate for one job, and the rest become a debt. Only a caller that has a transaction
    gives `stop_count`, as a review found it. Only then may the balance fall under `low_at`, since that needs an event.
    """
    [facts] = await db.fetch(
        _ENQUEUE,
        *job_store.insert_arguments(jobs),
        drafts[0].account_id,
        _asked(drafts),
        records(row for draft in drafts for row in _email_rows(draft)),
        Blobs(body.whole() for body in bodies),
        stop_count,
        1 if len(drafts) == 1 else len(jobs),
        Blobs(body.sealed_key for body in bodies),
    )
    return facts


async def find_earlier(db: Queries, draft: Draft) -> Row | None:
    return await db.fetchrow(
        """
        SELECT fingerprint, job_ids, before_0_2 FROM submissions
        WHERE key_sha256 = $1 AND account_id = $2 AND key_space = $3
        """,
        draft.key_sha256,
        draft.account_id,
        draft.key_space,
    )


def _asked(drafts: Sequence[Draft]) -> Json:
    jobs_by_stream: Counter[str] = Counter()
    for email in (email for draft in drafts for email in draft.emails):
        jobs_by_stream[email.stream] += len(email.recipients)
    keys = [
        {
            "id": new_id(),
            "key_space": draft.key_space,
            "key_sha256": draft.key_sha256.hex(),
            "fingerprint": draft.fingerprint,
            "job_ids": [job_id for email in draft.emails for job_id in email.job_ids],
        }
        for draft in drafts
        if draft.key
    ]
    asked = {
        "domains": {email.domain for draft in drafts for email in draft.emails},
        "jobs_by_stream": dict(jobs_by_stream),
        "api_keys": {draft.api_key_id for draft in drafts if draft.api_key_id},
        "keys": keys,
        "trackable": {email.stream for draft in drafts for email in draft.emails if email.trackable},
    }
    return Json(asked, msgspec.json.encode)


def _email_rows(draft: Draft) -> Iterator[Row]:
    for email in draft.emails:
        # `email_tags` has a row for the jobs of each millisecond, so that a page of a search can end between any two.
        runs = groupby(sorted(email.job_ids), millisecond_of) if email.tags_json != "[]" else ()
        yield {
            "id": email.id,
            "job_ids": email.job_ids,
            "sender": email.sender,
            "domain": email.domain,
            "envelope_sender": email.envelope_sender,
            "subject": email.subject,
            "message_id": email.message_id,
            "idempotency_key": draft.key,
            "tags": msgspec.Raw(email.tags_json),
            "request_id": draft.request_id,
            "scheduled_at": email.scheduled_at,
            "to_count": email.to_count,
            "template": email.template,
            "template_version": email.template_version,
            "resend_of": email.resend_of,
            "stream": email.stream,
            "tagged_runs": [max(run) for _, run in runs],
        }
