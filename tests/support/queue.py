"""Intake's queue in process, on a database of its own."""

import json
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta

from pydantic import SecretStr

from sendy.intake.v1 import internal_pb2 as pb
from sendy_common.db.database import Database
from sendy_common.fields import new_id
from sendy_common.fields.addresses import parse_address
from sendy_common.secrets.sealing import sealer
from sendy_common.secrets.tracking_links import TrackingLinks
from sendy_intake.accounts import store as account_store
from sendy_intake.jobs import leases
from sendy_intake.jobs.lifecycle import RetryPolicy
from sendy_intake.jobs.outcomes import Outcomes
from sendy_intake.jobs.queue import Queue
from sendy_intake.streams import store as stream_store
from sendy_intake.submissions.draft import Draft, DraftEmail
from sendy_intake.submissions.enqueue import Enqueuer
from sendy_intake.submissions.revived_keys import KeyedFingerprints
from sendy_intake.submissions.submit import Submitter
from sendy_intake.submissions.tracked import Tracker

LEASE = timedelta(seconds=60)


@asynccontextmanager
async def open_queue(postgres):
    async with Database(SecretStr(postgres.new_database("intake"))) as db:
        yield QueueRig(db)


def by_account(leased):
    return Counter(job.account_id for job in leased.jobs)


def draft_of(
    account_id, jobs=1, *, key="", at=None, stream="default", tags=(), content=b"Subject: Hi\r\n\r\nHello\r\n"
):
    domain = f"{account_id}.example"
    emails = [
        DraftEmail(
            id=new_id(),
            sender=f"hi@{domain}",
            domain=domain,
            envelope_sender=f"hi@{domain}",
            recipients=[parse_address("to", f"r{n}@example.org") for n in range(min(100, jobs - start))],
            subject="Hi",
            message_id=f"<{new_id()}@{domain}>",
            tags_json=json.dumps([{"name": name, "value": value} for name, value in tags], ensure_ascii=False),
            content=content,
            scheduled_at=at,
            stream=stream,
        )
        for start in range(0, jobs, 100)
    ]
    return Draft(account_id, "api" if key else "none", key, b"fingerprint", emails, "")


class QueueRig:
    def __init__(self, db):
        self.db = db
        self.queue = Queue(db, lambda: None, sealer(SecretStr("key")))
        self.submitter = Submitter(
            db.send_path,
            Enqueuer(self.queue),
            None,
            Tracker(TrackingLinks(SecretStr("key"))),
            KeyedFingerprints([SecretStr("key")]),
        )
        self.outcomes = Outcomes(self.queue, None, RetryPolicy(base_seconds=1e-6, max_attempts=12))

    async def account(self, *providers, credits=1_000_000):
        account_id = (await account_store.add_account(self.db, "Test"))["id"]
        await self.db.execute(
            """
            WITH routed AS (UPDATE accounts SET providers = $2 WHERE id = $1),
                paid AS (UPDATE balances SET granted = $3 WHERE account_id = $1)
            INSERT INTO domains (id, account_id, name, status, token, selector, public_key, sealed_private_key)
            VALUES ($1::uuid, $1::uuid, $1::uuid || '.example', 'verified', '', '', '', '')
            """,
            account_id,
            list(providers),
            credits,
        )
        return account_id

    async def stream(self, account_id, name, kind="bulk"):
        await stream_store.add(self.db, account_id, name, kind, False)
        return name

    async def add(self, account_id, jobs=1, **facts):
        """Returns the ids of the jobs."""
        return [job.id for job in (await self.submitter.submit(draft_of(account_id, jobs, **facts))).jobs]

    async def available(self, account_id):
        return await self.db.fetchval("SELECT granted - taken FROM balances WHERE account_id = $1", account_id)

    async def lease(self, max_jobs=50, **room):
        request = pb.LeaseRequest(**{"max_jobs": max_jobs, "max_large_bytes": 2**26, **room})
        return await leases.lease(self.queue, request, LEASE)

    async def report(self, leased, verdict, **more):
        error = {} if verdict == pb.VERDICT_HANDED_BACK else {"code": "provider_unavailable"}
        await self.outcomes.report(
            [
                pb.AttemptReport(job_id=j.id, token=leased.token, verdict=verdict, error=error, **more)
                for j in leased.jobs
            ]
        )
