"""Large tables, written by SQL since sending that much would take an hour."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=6)
STEP = timedelta(milliseconds=200)
ROWS_AT_ONCE = 100_000
# In SQL, the moment at which row `n` was made.
MADE_AT = f"timestamptz '{START.isoformat()}' + n * interval '{STEP.total_seconds()} s'"


def id_of(kind, number="n"):
    """In SQL, a UUIDv7 from that row's moment. Each kind of thing has a digit of its own."""
    milliseconds = f"{int(START.timestamp() * 1000)} + ({number})::bigint * {STEP // timedelta(milliseconds=1)}"
    return f"(lpad(to_hex({milliseconds}), 12, '0') || '70008000{kind:012}')::uuid"


def insert(stack, database, table, count, every=1, **columns):
    """Each column is an expression in `n`, which counts from 0."""
    statement = f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())}"

    def insert_from(first):
        last = min(first + ROWS_AT_ONCE, count) - 1
        stack.sql(database, f"{statement} FROM generate_series({first}, {last}, {every}) n")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(insert_from, range(0, count, ROWS_AT_ONCE)))


def insert_emails(stack, count, jobs_each=1, tags="'[]'"):
    insert(
        stack,
        "intake",
        "emails",
        count,
        every=jobs_each,
        id=id_of(1),
        job_ids=f"ARRAY[{', '.join(id_of(2, f'n + {each}') for each in range(jobs_each))}]",
        sender="'hi@example.com'",
        domain="'example.com'",
        envelope_sender="'hi@example.com'",
        subject="'Order ' || n",
        message_id="'<' || n || '@example.com>'",
        idempotency_key="'order/' || n",
        tags=tags,
        request_id="''",
    )


def insert_jobs(stack, count, account_id, jobs_each=1, recipient="'to-' || n || '@example.org'", **state):
    """The jobs of those emails, with their tags and charges."""
    made = {"id": id_of(2), "email_id": id_of(1, f"n - n % {jobs_each}"), "created_at": MADE_AT, "updated_at": MADE_AT}
    to = {"recipient": recipient, "recipient_key": recipient}
    insert(stack, "intake", "jobs", count, account_id=account_id, size_bytes="4000", **made, **to, **state)
    stack.sql(
        "intake",
        """
        INSERT INTO email_tags (tag_key, last_job_id, account_id, email_id)
        SELECT key_of_tag(tag ->> 'name', tag ->> 'value'), jobs.id, account_id, email_id
        FROM jobs JOIN emails ON emails.id = email_id, jsonb_array_elements(tags) tag ON CONFLICT DO NOTHING
        """,
    )
    if "ended_at" in state:
        insert(stack, "billing", "charges", count, job_id=id_of(2), account_id=account_id, day=f"({MADE_AT})::date")


def vacuum(stack):
    """As autovacuum would have, had the rows come over days."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda database: stack.sql(database, "VACUUM ANALYZE"), ("intake", "billing")))
    stack.sql("intake", "CHECKPOINT")
