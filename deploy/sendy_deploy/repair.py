"""`sendy repair`: mends databases that went back in time, from what Kafka and the other databases still know.

Each database changes in one transaction, so a repair that is cut short has changed it wholly or not at all. A plan is
the same work, rolled back.
"""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from psycopg import Rollback
from pydantic import SecretStr

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_billing import repair as billing_records
from sendy_common.db.database import Pool, Queries
from sendy_common.events.history import read_history
from sendy_common.events.topics import ACCOUNT_EVENTS, JOB_EVENTS
from sendy_common.runtime.settings import KafkaSettings
from sendy_intake import tables as intake_tables
from sendy_intake.people import sign_in_store
from sendy_intake.repair import store as intake_store
from sendy_intake.repair.accounts import AccountRepair
from sendy_intake.repair.books import Books
from sendy_intake.repair.jobs import JobRepair
from sendy_suppression.repair import SuppressionRepair
from sendy_webhooks.endpoints.closing import close_endpoints

DEADLINE_SECONDS = 24 * 3600
# Billing is only read: it catches up with intake by itself, as webhooks does with erasures.
_USED = ("billing", "webhooks", "suppression", "intake")
_SESSION = {"application_name": "sendy repair", "idle_in_transaction_session_timeout": "0", "jit": "off"}


async def check_kafka(kafka: KafkaSettings) -> None:
    """Raises unless it answers."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every try at reconnecting
    async for _ in read_history(kafka, ACCOUNT_EVENTS):
        pass


async def repair(
    urls: Mapping[str, str], kafka: KafkaSettings, *, commit: bool, restored: Collection[str] = ()
) -> Counter[str]:
    """Counts what it did, or without `commit` would do. `restored` names the databases that are known to have gone
    back. Of the others, that is told from what they lack."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    async with AsyncExitStack() as exits:
        tx = {name: await exits.enter_async_context(_transaction(urls[name], commit)) for name in _USED}
        done = await _mend_intake(tx["intake"], tx["billing"], kafka, "intake" in restored)
        for closed in await intake_store.closed_accounts(tx["intake"]):
            done["endpoints_closed"] += await close_endpoints(tx["webhooks"], closed["id"], erase=closed["erase"])
        lists = SuppressionRepair(tx["suppression"])
        await lists.begin()
        async for events in _account_events(tx["intake"], kafka):
            await lists.take_changes([change for event in events for change in event.suppression_changes])
        await lists.apply()
        if "suppression" in restored or +lists.done or not lists.has_history:
            async for opt_outs in intake_store.opt_outs(tx["intake"], lists.newest_entry):
                await lists.take_opt_outs(opt_outs)
            await lists.apply()
    return done + lists.done


async def _mend_intake(intake: Queries, billing: Queries, kafka: KafkaSettings, restored: bool) -> Counter[str]:
    books = Books(intake)
    jobs, accounts = JobRepair(books, restored=restored), AccountRepair(books)
    await jobs.begin()
    async for job_events in read_history(kafka, JOB_EVENTS):
        await jobs.take_events(job_events)
    async for charges in billing_records.every_charge(billing):
        await jobs.take_charges(charges)
    await jobs.index()
    async for grants in billing_records.every_grant(billing):
        await books.add_grants(grants)
    async for events in _account_events(intake, kafka):
        await accounts.take_events(events)
    await accounts.finish()
    await jobs.finish()
    await books.settle()
    if restored or +books.done:  # no event tells of a sign-out
        books.done["sign_ins_ended"] += await sign_in_store.end_all(intake)
    return books.done + Counter(keys_lost=await accounts.count_lost_keys())


async def _account_events(intake: Queries, kafka: KafkaSettings) -> AsyncIterator[list[AccountEvent]]:
    """The outbox first, so that none is missed on its way from there to Kafka."""
    async for payloads in intake_store.unpublished(intake, intake_tables.account_outbox):
        yield [AccountEvent.FromString(each) for each in payloads]
    async for events in read_history(kafka, ACCOUNT_EVENTS):
        yield events


@asynccontextmanager
async def _transaction(url: str, commit: bool) -> AsyncIterator[Queries]:
    pool = Pool(SecretStr(url), 1, _SESSION, prepare=False)
    try:
        async with pool.transaction(DEADLINE_SECONDS) as tx:
            yield tx
            if not commit:
                raise Rollback
    finally:
        await pool.close()
