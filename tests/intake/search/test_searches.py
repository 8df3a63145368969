"""Searches give the right jobs and read few rows to find them."""

import asyncio
import uuid
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.rows import dict_row
from pydantic import SecretStr

from sendy_common.db.database import Database
from sendy_common.fields import HIGHEST_ID
from sendy_intake.search import search_store
from sendy_intake.search.sources import Filters

JOBS = 16_000
START = datetime(2024, 1, 1, tzinfo=UTC)
BUSY, OTHER, DORMANT = (f"00000000-0000-0000-0000-00000000000{number}" for number in (1, 2, 3))
RARE_KEY = "00000000-0000-0000-0000-000000000004"  # an account's usual key has the account's id

# Fifty emails a second. The oldest fifth are the dormant account's. Every hundredth email has three jobs, of which
# one has its id made late, after other emails' jobs, and every thousandth took half a minute to commit.
FILL = f"""
    CREATE FUNCTION id_at(n integer, part integer) RETURNS uuid LANGUAGE sql RETURN
        (lpad(to_hex({int(START.timestamp() * 1000)} + n * 20 + part / 3 * 90), 12, '0')
            || lpad(part::text, 20, '0'))::uuid;
    CREATE TABLE planned AS SELECT n, id_at(n, 0) AS email_id,
        CASE WHEN n % 100 = 0 THEN ARRAY[id_at(n, 1), id_at(n, 2), id_at(n, 3)]
            ELSE ARRAY[id_at(n, 1)] END AS job_ids,
        CASE WHEN n < {JOBS // 5} THEN '{DORMANT}' WHEN n % 2 = 0 THEN '{BUSY}' ELSE '{OTHER}' END::uuid AS account_id,
        '{START}'::timestamptz + n * interval '20 ms' + (n % 1000 = 0)::integer * interval '30 s' AS created_at,
        CASE WHEN n % 997 = 0 THEN 'queued' WHEN n % 31 = 0 THEN 'failed' ELSE 'accepted' END AS status
    FROM generate_series(1, {JOBS}) n;
    INSERT INTO emails (id, job_ids, sender, domain, envelope_sender, subject, message_id, idempotency_key,
        request_id, tags)
    SELECT email_id, job_ids, '', '', '', '', CASE WHEN n % 3 = 0 THEN '<same>' ELSE '<' || n || '>' END,
        'key' || n, '',
        jsonb_build_array(
            jsonb_build_object('name', 'kind', 'value', CASE WHEN n % 501 = 0 THEN 'rare' ELSE 'common' END),
            jsonb_build_object('name', 'of', 'value', right(account_id::text, 1)))
    FROM planned;
    INSERT INTO jobs (id, email_id, account_id, recipient, recipient_key, size_bytes, status, delivery_status,
        error_code, next_attempt_at, ended_at, created_at, updated_at, stream, api_key_id)
    SELECT unnest(job_ids), email_id, account_id, '',
        CASE WHEN account_id = '{OTHER}' THEN 'alerts' ELSE 'user' || n % 1500 END, 1, status,
        CASE WHEN status <> 'accepted' OR n % 701 = 0 THEN 'unknown'
            WHEN n % 401 = 0 THEN 'bounced' ELSE 'delivered' END,
        'code', CASE WHEN status = 'queued' THEN created_at END, CASE WHEN status <> 'queued' THEN created_at END,
        created_at, created_at,
        CASE WHEN n % 503 = 0 THEN 'rare' WHEN account_id = '{OTHER}' AND n % 499 > 0 THEN 'digest' ELSE 'default' END,
        CASE WHEN n % 509 = 0 THEN '{RARE_KEY}' WHEN account_id <> '{DORMANT}' THEN account_id END
    FROM planned;
    INSERT INTO email_tags (tag_key, last_job_id, account_id, email_id)
    SELECT key_of_tag(tag ->> 'name', tag ->> 'value'), last_job_id, account_id, email_id FROM (
        SELECT account_id, email_id, max(id::text)::uuid AS last_job_id
        FROM jobs GROUP BY account_id, email_id, substring(uuid_send(id) FOR 6)
    ) runs JOIN emails ON emails.id = email_id, jsonb_array_elements(tags) tag;
    ANALYZE
"""
EVERY_JOB = """
    SELECT j.id::text, account_id::text, status, delivery_status, recipient_key, idempotency_key, stream,
        api_key_id::text, email_id::text, trim(message_id, '<>') AS message_id, tags, created_at
    FROM jobs j JOIN emails e ON e.id = email_id ORDER BY j.id DESC
"""
ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid))::integer FROM pg_class WHERE relnamespace = 'public'::regnamespace
"""

MIDDLE = START + timedelta(milliseconds=JOBS * 10)
SEARCHES = [
    {},
    *({"status": status} for status in ("queued", "processing", "accepted", "failed")),
    *({"delivery_status": status} for status in ("unknown", "delivered", "bounced", "complained")),
    *({"tag": tag} for tag in (("kind", "common"), ("kind", "rare"), ("kind", "none"), ("of", "2"), ("of", "3"))),
    *({"recipient_key": key} for key in ("alerts", "user8", "nobody")),
    *({"stream": stream} for stream in ("default", "digest", "rare", "none")),
    *({"api_key_id": key_id} for key_id in (RARE_KEY, DORMANT)),
    {"stream": "digest", "api_key_id": OTHER},
    {"email_id": f"{uuid.UUID(f'{int(START.timestamp() * 1000) + 5000 * 20:012x}{0:020}')}"},
    {"idempotency_key": "key5000"},
    {"message_id": "5000"},
    {"message_id": "same"},
    {"created_before": MIDDLE + timedelta(seconds=10)},
    {"created_after": MIDDLE + timedelta(seconds=29.5), "created_before": MIDDLE + timedelta(seconds=30.1)},
    {"created_after": START + timedelta(milliseconds=JOBS * 20, seconds=31)},
    {"status": "failed", "delivery_status": "delivered"},
    {"status": "accepted", "delivery_status": "unknown"},
    {"status": "failed", "tag": ("kind", "common")},
    {"status": "accepted", "tag": ("kind", "rare")},
    {"delivery_status": "delivered", "tag": ("of", "2"), "recipient_key": "alerts"},
    {"delivery_status": "bounced", "recipient_key": "alerts", "created_before": MIDDLE},
]


def sql(url, script):
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
        cursor = connection.execute(script)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="module")
def url(postgres):
    url = postgres.new_database("intake")
    sql(url, FILL)
    return url


@pytest.fixture(scope="module")
def expected(url):
    rows = sql(url, EVERY_JOB)

    def matching(**filters):
        found = rows
        for name, value in filters.items():
            if name == "tag":
                found = [row for row in found if {"name": value[0], "value": value[1]} in row["tags"]]
            elif name == "created_after":
                found = [row for row in found if row["created_at"] > value]
            elif name == "created_before":
                found = [row for row in found if row["created_at"] < value]
            elif value:
                found = [row for row in found if row[name] == value]
        return [row["id"] for row in found]

    return matching


@pytest.fixture(scope="module")
def search(url):
    """Gives what a search found, and how many rows and index entries it read."""
    db = Database(SecretStr(url))

    async def run(before=HIGHEST_ID, wanted=51, max_examined=search_store.MAX_EXAMINED, **filters):
        async with db.search("") as tx:
            read = await tx.fetchval(ROWS_READ)
            found = await search_store.search(tx, Filters(**filters), before, wanted, max_examined)
            return found, await tx.fetchval(ROWS_READ) - read

    with asyncio.Runner() as runner:
        yield lambda **options: runner.run(run(**options))
        runner.run(db.close())


@pytest.mark.parametrize("filters", SEARCHES, ids=lambda filters: ",".join(map(str, filters.values())))
def test_a_first_page_is_right_and_reads_little_of_the_table(search, expected, filters):
    for account_id in ("", BUSY, OTHER, DORMANT):
        found, read = search(account_id=account_id, **filters)
        assert found == (expected(account_id=account_id, **filters)[:51], "")
        assert read < JOBS / 4, account_id


@pytest.mark.parametrize("filters", [{"tag": ("kind", "common")}, {"tag": ("of", "1"), "status": "accepted"}], ids=str)
def test_a_page_may_end_at_any_job_even_inside_an_email(search, expected, filters):
    jobs = expected(**filters)
    for position in range(12):  # the newest email has three jobs
        assert search(before=jobs[position], wanted=3, **filters)[0].job_ids == jobs[position + 1 : position + 4]


def test_a_search_that_gives_up_goes_on_from_where_it_stopped(search, expected):
    filters = {"account_id": BUSY, "message_id": "same", "status": "failed"}
    pages = [search(max_examined=40, **filters)[0]]
    while pages[-1].stopped_at:
        pages.append(search(before=pages[-1].stopped_at, max_examined=40, **filters)[0])
    assert len(pages) > 2
    assert [job_id for page in pages for job_id in page.job_ids] == expected(**filters)


def test_queue_figures_leave_paused_accounts_out_of_what_is_due(url, expected):
    async def figures():
        async with Database(SecretStr(url)) as db:
            return await search_store.queue_figures(db)

    sql(url, f"INSERT INTO balances (account_id) VALUES ('{DORMANT}'), ('{BUSY}')")
    sql(url, f"INSERT INTO accounts (id, name, paused) VALUES ('{DORMANT}', '', true), ('{BUSY}', '', false)")
    found, queued = asyncio.run(figures()), len(expected(status="queued"))
    assert (found["queued"], found["due"]) == (queued, queued - len(expected(status="queued", account_id=DORMANT)))
    assert found["oldest_due_seconds"] > 0
