"""Erases an address from jobs, for the operator or for an account itself."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parseaddr
from functools import partial

from prometheus_client import Counter

from sendy.intake.v1.admin_pb2 import CreateErasureRequest, Erasure
from sendy_common.errors import SendyError, bad_field, not_found
from sendy_common.fairness.quotas import Turns
from sendy_common.fields import field_id
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.accounts import store as account_store
from sendy_intake.jobs import lifecycle, store
from sendy_intake.jobs.queue import Queue
from sendy_intake.retention import retention_store

BATCH_JOBS = 200  # few, since reports on these jobs wait for its locks

ERASED = Counter("sendy_jobs_erased", "Jobs that lost their recipient to an erasure.")


@dataclass
class Erasures:
    queue: Queue
    _turns: Turns = field(default_factory=partial(Turns, 1))

    async def create_erasure(self, request: CreateErasureRequest, caller: Caller) -> Erasure:
        address_key = parse_address("address", request.address).key
        account_id = await self._reach(request, caller)
        erased = 0
        async with self._turns.of(caller.account_id):
            while job_ids := await retention_store.find_by_recipient(
                self.queue.db, account_id, address_key, BATCH_JOBS
            ):
                erased += await self._erase(job_ids, address_key, caller)
        return Erasure(jobs=erased)

    async def _reach(self, request: CreateErasureRequest, caller: Caller) -> str:
        """The account to erase in, which may be closed. Empty means all."""
        if not request.HasField("account_id") or (caller.account_id and not request.account_id):
            return caller.account_id
        if not request.account_id:  # more likely an unset variable than a wish to erase everywhere
            raise bad_field("account_id", "is empty. Name an account, or leave it out to erase in all.")
        account_id = field_id("account_id", request.account_id.strip())
        if caller.account_id not in ("", account_id) or not await account_store.exists(self.queue.db, account_id):
            raise not_found("account")
        return account_id

    async def _erase(self, job_ids: list[str], address_key: str, by: Caller) -> int:
        """A job in mid-attempt is canceled if it comes back to the queue."""
        async with self.queue.db.transaction() as tx:
            jobs = [job for job in await store.lock(tx, job_ids) if job.recipient]  # a twin may have come first
            to_self = {job.email_id for job in jobs if _names(job.sender, address_key)}
            by_account = defaultdict(list)
            for job in jobs:
                by_account[job.account_id].append(job.id)
                # So that the `job.failed` event of the cancellation does not carry them.
                job.recipient, job.idempotency_key, job.tags_json = "", "", "[]"
                job.error_message = ""
                job.sender = "" if job.email_id in to_self else job.sender
                lifecycle.cancel(job)
            await retention_store.erase(tx, job_ids, to_self)
            for account_id, own_ids in by_account.items():
                await account_events.record(tx, "address.erased", account_id, by, job_ids=own_ids)
            await store.save(tx, jobs)
        self.queue.wake_relay()
        ERASED.inc(len(jobs))
        return len(jobs)


def _names(sender: str, address_key: str) -> bool:
    with suppress(SendyError):
        return parse_address("from", parseaddr(sender)[1]).key == address_key
    return False
