from collections.abc import Sequence
from functools import partial

from sendy.billing.v1 import credits_pb2, set_aside_pb2
from sendy.intake.v1.internal_credits_pb2_grpc import BalanceServiceStub
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy_billing import servicers, tables
from sendy_billing.books import Books
from sendy_billing.charging import CatchUp, charge_events
from sendy_billing.granting import Granting
from sendy_billing.settings import Settings
from sendy_common.db.database import Database
from sendy_common.events.erasing import blanked, job_id_of
from sendy_common.events.kafka import EventConsumer, handle_alone, publish_alone
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import ACCOUNT_EVENTS, BadEvent, topic_of
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process

# A round costs the same for one event as for dozens, and a balance may be 2 s behind.
CHARGE_SECONDS = 0.5
# Charging a job again changes nothing, so the offsets need not keep up.
COMMIT_SECONDS = 5
MATCH_SECONDS = 600


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.billing_database_url))
    intake = process.channel(settings.intake_address)
    identity, balances = IdentityServiceStub(intake), BalanceServiceStub(intake)
    books, granting = Books(db, balances), Granting(db, balances)

    process.guard.keys = KeyCache.through(identity)
    process.serve(
        credits_pb2.DESCRIPTOR,
        CreditService=servicers.Credits(db, books),
        CreditAdminService=servicers.CreditAdmin(db, books, granting, identity),
    )

    charge = partial(charge_events, db)

    async def run_again(payload: bytes) -> None:
        # Billing once published account events, and some of those may still be set aside here.
        is_own = topic_of(payload) is ACCOUNT_EVENTS
        await (publish_alone(settings, payload) if is_own else handle_alone(charge, payload))

    set_aside = SetAside("billing", db, tables.set_aside_events, run_again)
    set_aside.start(process, set_aside_pb2.DESCRIPTOR)

    async def keep(bad: Sequence[BadEvent]) -> None:
        """A charge needs nothing about the recipient, so billing keeps nothing that an erasure would have to reach."""
        await set_aside.keep([BadEvent(blanked(event) if job_id_of(event) else event, why) for event, why in bad])

    events = EventConsumer(
        "billing",
        settings,
        charge,
        group="sendy-billing",
        pause_seconds=CHARGE_SECONDS,
        commit_seconds=COMMIT_SECONDS,
        set_aside=keep,
    )
    events.start(process)
    process.chore("catch-up", CatchUp(db, balances).run_once, settings.reconcile_seconds)
    process.chore("pending-grants", granting.finish_pending, every_seconds=2)
    process.chore("match-grants", granting.match_intake, MATCH_SECONDS)
    process.chore("measure", books.measure, every_seconds=15)
