"""Work that intake does for all accounts in turn, and what it forgets with time."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.fernet import Fernet
from pydantic import SecretStr

from sendy_common.db.database import Database
from sendy_common.fields import first_id_at
from sendy_intake.accounts.store import add_account
from sendy_intake.domains import ownership, store
from sendy_intake.retention import pruning

pytestmark = pytest.mark.anyio

PROOFS = store.Proofs("token", "selector", "key", b"sealed")


@pytest.fixture
async def db(postgres):
    async with Database(SecretStr(postgres.new_database("intake"))) as opened:
        yield opened


async def new_accounts(db):
    return [(await add_account(db, name))["id"] for name in ("busy", "quiet")]


async def test_an_account_with_many_domains_does_not_put_off_anothers_recheck(db):
    busy, quiet = await new_accounts(db)
    for number, account_id in enumerate([busy] * 10 + [quiet]):
        domain = await store.add(db, account_id, f"d{number}.example", PROOFS)
        await store.record_check(db, domain["id"], "verified", [], {})

    taken = await store.take_due_for_recheck(db, timedelta(0), 3)
    assert sorted(domain["name"] for domain in taken) == ["d0.example", "d1.example", "d10.example"]
    assert await store.take_due_for_recheck(db, timedelta(hours=1), 3) == []


async def test_an_account_that_adds_many_domains_does_not_put_off_anothers_key(db, monkeypatch):
    busy, quiet = await new_accounts(db)
    numbers = iter(range(100))
    monkeypatch.setattr(ownership, "new_proofs", lambda *_: PROOFS._replace(token=str(next(numbers))))
    owners = ownership.Ownership(db, None, None, Fernet(Fernet.generate_key()))

    added = await asyncio.gather(*(owners.add(owner, f"d{n}.example") for n, owner in enumerate([busy] * 10 + [quiet])))
    assert added[-1]["token"] == "1"


async def test_a_body_and_a_timeline_go_only_when_their_jobs_ended_long_enough_ago(db):
    now = datetime.now(UTC)
    ids = []
    for number, days in enumerate((9, 1, None)):
        ids.append(first_id_at(now - timedelta(days=10, seconds=-number)))
        await db.execute(
            """
            WITH email AS (
                INSERT INTO emails (id, job_ids, sender, domain, envelope_sender, subject, message_id, idempotency_key,
                    tags, request_id) VALUES ($1, ARRAY[$1::uuid], '', '', '', '', '', '', '[]', '')
            ), body AS (INSERT INTO bodies VALUES ($1, '')
            ), event AS (INSERT INTO job_events VALUES ($1, 1, $1, '', '', '', '', '', '', '', now()))
            INSERT INTO jobs (id, email_id, account_id, recipient, recipient_key, size_bytes, status, ended_at,
                next_attempt_at, created_at, updated_at)
            VALUES ($1, $1, $1, '', '', 0, $2, $3, $4, now(), coalesce($3, 'epoch'::timestamptz))
            """,
            ids[-1],
            *(("accepted", now - timedelta(days=days), None) if days else ("queued", None, now)),
        )

    await pruning.prune(db, body_days=7, event_days=7)
    for kept in ("SELECT email_id AS id FROM bodies ORDER BY 1", "SELECT job_id AS id FROM job_events ORDER BY 1"):
        assert [row["id"] for row in await db.fetch(kept)] == ids[1:]
