from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.suppression.v1 import internal_pb2, suppressions_pb2
from sendy_common.auth import KeyCache
from sendy_common.database import Database
from sendy_common.process import Process
from sendy_suppression import servicers
from sendy_suppression.settings import Settings


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.suppression_database_url))
    intake = IdentityServiceStub(process.channel(settings.intake_address))
    process.guard.keys = KeyCache.through(intake)
    process.serve(
        suppressions_pb2.DESCRIPTOR,
        SuppressionService=servicers.Suppressions(db),
        BlockAdminService=servicers.BlockAdmin(db, intake),
    )
    process.serve(internal_pb2.DESCRIPTOR, CheckService=servicers.Checks(db))
