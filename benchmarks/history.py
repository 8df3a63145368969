"""Speed with 100,000 finished jobs stored, and with 1,000,000.

The history is made by copying the rows of 10,000 real jobs, in every table but the bodies'.
"""

import time
from statistics import median

from benchmarks import load, rig
from tests.support.account import ok

REAL_JOBS = 10_000


def _older(column):
    """The same id, made `n` steps of about a minute earlier."""
    return f"overlay({column}::text placing lpad(to_hex(('x' || left($3, 8))::bit(32)::int - n), 8, '0') from 1)::uuid"


COPIES = {
    "intake": {
        "submissions": {
            "id": _older("id"),
            "key_sha256": "sha256(key_sha256 || int4send(n))",
            "job_ids": f"ARRAY[{_older('job_ids[1]')}]",
        },
        "emails": {
            "id": _older("id"),
            "job_ids": f"ARRAY[{_older('job_ids[1]')}]",
            "message_id": f"'<' || {_older('id')} || '@' || domain || '>'",
            "idempotency_key": "n || idempotency_key",
        },
        "jobs": {"id": _older("id"), "email_id": _older("email_id"), "recipient_key": "n || recipient_key"},
        "job_events": {"job_id": _older("job_id")},
    },
    "billing": {"charges": {"job_id": _older("job_id")}},
}


def _keep_originals(stack):
    for database, tables in COPIES.items():
        for table in tables:
            stack.sql(database, f"CREATE TABLE original_{table} AS TABLE {table}")


def _copy(stack, first, last, oldest_id):
    for database, tables in COPIES.items():
        for table, changed in tables.items():
            query = "SELECT column_name FROM information_schema.columns WHERE table_name = $1 ORDER BY ordinal_position"
            values = ", ".join(changed.get(name, name) for (name,) in stack.sql(database, query, table))
            copies = f"generate_series($1::int, $2::int) n, LATERAL (SELECT * FROM original_{table} OFFSET n * 0) t"
            stack.sql(database, f"INSERT INTO {table} SELECT {values} FROM {copies}", first, last, oldest_id)
        stack.sql(database, "VACUUM ANALYZE")
    stack.sql("intake", "CHECKPOINT")


def _milliseconds(account, path):
    times = []
    for _ in range(21):
        started = time.monotonic()
        response = account.api.get(path)
        times.append(time.monotonic() - started)
        ok(response)
    return round(median(times) * 1000, 1)


def long_history(sink):
    with rig.sendy(sink) as stack:
        account = stack.new_account(100_000_000)
        target = rig.target_of(account)
        rig.throughput(sink, load.Http, target, REAL_JOBS)
        rig.settle(stack)
        _keep_originals(stack)
        job = account.jobs()[-1]
        paths = [f"/jobs/{job['id']}", f"/emails/{job['email_id']}", f"/jobs/{job['id']}/events", "/jobs"]
        paths += [f"/jobs?{name}={job[name]}" for name in ("recipient", "idempotency_key", "message_id", "status")]
        paths += ["/jobs?status=failed", "/jobs?status=queued", "/jobs?delivery_status=bounced", "/jobs?tag=a:b"]
        for first, last in ((1, 9), (10, 98)):
            _copy(stack, first, last, account.id)
            stored = stack.sql("intake", "SELECT count(*) FROM jobs")[0][0]
            times = {path[:24]: _milliseconds(account, path) for path in paths}
            rates = [round(rig.throughput(sink, load.Http, target, 5000)) for _ in range(3)]
            print(f"{stored:,} stored: {median(rates)} a second {rates}; median ms {times}", flush=True)
            rig.settle(stack)
