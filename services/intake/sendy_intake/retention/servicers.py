"""The gRPC methods on erasures: find what holds an address, and tell other services what was erased."""

import time
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from functools import partial

from sqlalchemy import func, select

from sendy.intake.v1 import internal_erasures_pb2 as log_pb
from sendy.intake.v1.admin_pb2 import CreateErasureRequest, Erasure
from sendy_common.db.database import Database
from sendy_common.errors import SendyError, bad_field, invalid, not_found
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import HIGHEST_ID, LOWEST_ID, field_id, timestamp
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc.auth import Caller
from sendy_intake.accounts import store as account_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.retention import erasure_store, mentions
from sendy_intake.retention.erasure import BATCH_JOBS, erase_jobs

SEARCHED_JOBS = 500
SEARCH_SECONDS = 5  # well within a caller's deadline; the cursor carries on from there
LISTED_EMAILS = 200
SETTLED_AFTER = timedelta(seconds=30)  # longer than a transaction may take


@dataclass
class Erasures:
    queue: Queue
    _turns: Turns = field(default_factory=partial(Turns, 1))

    async def create_erasure(self, request: CreateErasureRequest, caller: Caller) -> Erasure:
        address, db = parse_address("address", request.address), self.queue.db
        account_id = await self._reach(request, caller)
        cursor = field_id("cursor", request.cursor) if request.cursor else HIGHEST_ID
        result, stop_at = Erasure(), time.monotonic() + SEARCH_SECONDS
        async with self._turns.of(caller.account_id):
            while job_ids := await erasure_store.find_by_recipient(db, account_id, address.key, BATCH_JOBS):
                result.jobs += await erase_jobs(self.queue, job_ids, caller)
            while page := await erasure_store.older_jobs(db, account_id, cursor, SEARCHED_JOBS):
                if found := await mentions.find(self.queue, caller, list({job["email_id"] for job in page}), address):
                    await erase_jobs(self.queue, (), caller, related_job_ids=found)
                    result.other_emails += len(found)
                cursor = page[-1]["id"]
                if len(page) == SEARCHED_JOBS and time.monotonic() > stop_at:
                    result.next_cursor = cursor
                    break
        return result

    async def _reach(self, request: CreateErasureRequest, caller: Caller) -> str:
        """The account to erase in, which may be closed. Empty means all."""
        given = request.account_id.strip()
        if caller.domains:
            raise SendyError(
                "permission_denied", "An erasure reaches every domain's mail. Use a key without `domains`."
            )
        if caller.account_id and request.all_accounts:
            raise SendyError("permission_denied", "Only the operator can erase in all accounts.", field="all_accounts")
        if given and request.all_accounts:
            raise bad_field("all_accounts", "cannot go with `account_id`. Give one of them.")
        if not given:
            if caller.account_id or request.all_accounts:
                return caller.account_id
            raise invalid("Say where to erase: give `account_id`, or `all_accounts: true`.", field="account_id")
        account_id = field_id("account_id", given)
        if caller.account_id not in ("", account_id) or not await account_store.exists(self.queue.db, account_id):
            raise not_found("account")
        return account_id


@dataclass
class ErasureLog:
    db: Database

    async def list_erased_jobs(self, request: log_pb.ListErasedJobsRequest, _: Caller) -> log_pb.ErasedJobPage:
        page = log_pb.ErasedJobPage(settled_before=await self.db.fetchval(select(func.now() - SETTLED_AFTER)))
        erased_at, after_id = request.erased_at.ToDatetime(UTC), request.after_email_id or LOWEST_ID
        rows = await erasure_store.list_erased(self.db, erased_at, after_id, LISTED_EMAILS)
        for row in rows:
            page.jobs.add(id=row["id"], account_id=row["account_id"], keeps_recipient=row["keeps_recipient"])
        if len({row["email_id"] for row in rows}) == LISTED_EMAILS:
            last = rows[-1]
            page.next.CopyFrom(
                log_pb.ListErasedJobsRequest(erased_at=timestamp(last["erased_at"]), after_email_id=last["email_id"])
            )
        return page
