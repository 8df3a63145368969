from functools import partial

from prometheus_client import Gauge

from sendy.billing.v1 import credits_pb2, internal_pb2, set_aside_pb2
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy_billing import ledger, low_credits, retention, servicers, store, tables
from sendy_billing.settings import Settings
from sendy_common.db.database import Database
from sendy_common.events import account_events
from sendy_common.events.kafka import EventConsumer, handle_alone, publish_alone
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import ACCOUNT_EVENTS, topic_of
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process

OLDEST_HOLD = Gauge("sendy_oldest_open_hold_seconds", "Age of the oldest credit that is still held.")

# A round costs the same for one event as for dozens, and a balance may be 2 s behind.
SETTLE_SECONDS = 0.5
# Settling a hold again changes nothing, so the offsets need not keep up.
COMMIT_SECONDS = 5


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.billing_database_url))
    intake = IdentityServiceStub(process.channel(settings.intake_address))
    process.guard.keys = KeyCache.through(intake)
    process.serve(
        credits_pb2.DESCRIPTOR,
        CreditService=servicers.Credits(db),
        CreditAdminService=servicers.CreditAdmin(db, intake),
    )
    process.serve(internal_pb2.DESCRIPTOR, HoldService=servicers.Holds(db))

    settle = partial(ledger.settle_events, db)

    async def run_again(payload: bytes) -> None:
        is_own = topic_of(payload) is ACCOUNT_EVENTS
        await (publish_alone(settings, payload) if is_own else handle_alone(settle, payload))

    set_aside = SetAside("billing", db, tables.set_aside_events, run_again)
    set_aside.start(process, set_aside_pb2.DESCRIPTOR)
    account_events.start_relay(process, db, settings, set_aside)
    events = EventConsumer(
        "billing",
        settings,
        settle,
        group="sendy-billing",
        pause_seconds=SETTLE_SECONDS,
        commit_seconds=COMMIT_SECONDS,
        set_aside=set_aside.keep,
    )
    events.start(process)
    process.chore("prune", partial(retention.prune, db), every_seconds=600)

    async def measure() -> None:
        OLDEST_HOLD.set(await store.oldest_open_hold_seconds(db))

    process.chore("measure", measure, every_seconds=15)
    process.chore("low-credits", partial(low_credits.measure, db, intake), every_seconds=15)
