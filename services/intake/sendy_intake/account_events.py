"""Records what happens to an account, in the transaction that does it, and relays that to Kafka."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from prometheus_client import Gauge
from sqlalchemy import func, insert, select

from sendy.events.v1.events_pb2 import AccountEvent
from sendy_common.db.database import Database, Queries
from sendy_common.events.outbox import Relay
from sendy_common.events.outbox_store import Outbox
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import ACCOUNT_EVENTS, ACCOUNT_TOPIC_TYPES
from sendy_common.fields import LOWEST_ID, new_id, timestamp
from sendy_common.rpc import auditing
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.process import Process
from sendy_common.runtime.settings import KafkaSettings
from sendy_intake.tables import account_outbox

ACCOUNT_OUTBOX = Outbox("account_outbox", ACCOUNT_EVENTS, lock_id=0x41434354)
RELAY_SECONDS = 1
ROW_EVENTS = 100
MAX_JOB_IDS = 1000  # an event stays far below what Kafka and webhook endpoints take


async def record(tx: Queries, type: str, account_id: str, by: Caller | None, **facts: Any) -> None:
    """`by` is the caller who acted, or None for Sendy itself. `facts` are further fields of `AccountEvent`."""
    job_ids = list(facts.pop("job_ids", ()))
    starts = range(0, len(job_ids) or 1, MAX_JOB_IDS)
    await record_each(tx, type, account_id, by, [facts | {"job_ids": job_ids[at : at + MAX_JOB_IDS]} for at in starts])


async def record_each(
    tx: Queries, type: str, account_id: str, by: Caller | None, facts: Sequence[Mapping[str, Any]]
) -> None:
    """As `record`, with one event for each item of `facts`, in few statements."""
    if type not in ACCOUNT_TOPIC_TYPES:
        raise ValueError(f"{type} is not a type of account event")
    if account_id != LOWEST_ID:  # which stands for all accounts
        auditing.concerns(account_id)
    key_id = by.key_id if by else ""
    for start in range(0, len(facts), ROW_EVENTS):
        events = [
            AccountEvent(
                id=new_id(),
                type=type,
                account_id=account_id,
                time=timestamp(datetime.now(UTC)),
                actor="system" if by is None else "api_key" if key_id else "operator",
                actor_api_key_id=key_id or None,
                **each,
            ).SerializeToString()
            for each in facts[start : start + ROW_EVENTS]
        ]
        await tx.execute(insert(account_outbox).values(account_id=account_id, events=events))


def start_relay(process: Process, db: Database, settings: KafkaSettings, set_aside: SetAside) -> None:
    relay = Relay(db, settings, set_aside, ACCOUNT_OUTBOX)
    process.exits.push_async_callback(relay.close)
    has_run = False

    async def relay_any() -> bool:
        """The first round creates the topic. After that the table is nearly always empty, and a glance will do."""
        nonlocal has_run
        if has_run and not await db.fetchval("SELECT EXISTS (SELECT FROM account_outbox)"):
            return False
        more = await relay.run_once()
        has_run = True
        return more

    process.chore("account-relay", relay_any, RELAY_SECONDS)
    waiting = Gauge("sendy_account_outbox_events", "Account events that Kafka does not have yet.")

    async def measure() -> None:
        waiting.set(await db.fetchval(select(func.coalesce(func.sum(func.cardinality(account_outbox.c.events)), 0))))

    process.chore("account-outbox", measure, every_seconds=15)
