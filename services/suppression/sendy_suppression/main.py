from functools import partial

from sendy.intake.v1.internal_journal_pb2_grpc import JournalServiceStub
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.intake.v1.subscriptions_pb2_grpc import SubscriptionServiceStub
from sendy.suppression.v1 import internal_pb2, suppressions_pb2
from sendy_common.db.database import Database
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process
from sendy_suppression import journal, servicers
from sendy_suppression.settings import Settings


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.suppression_database_url))
    channel = process.channel(settings.intake_address)
    intake = IdentityServiceStub(channel)
    process.guard.keys = KeyCache.through(intake)
    process.serve(
        suppressions_pb2.DESCRIPTOR,
        SuppressionService=servicers.Suppressions(db, SubscriptionServiceStub(channel)),
        BlockAdminService=servicers.BlockAdmin(db, intake),
    )
    process.serve(internal_pb2.DESCRIPTOR, CheckService=servicers.Checks(db))
    process.chore("journal", partial(journal.publish_changes, db, JournalServiceStub(channel)), every_seconds=1)
