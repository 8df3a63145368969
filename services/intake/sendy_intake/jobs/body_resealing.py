"""The gRPC method that `sendy reseal` calls for stored messages."""

from dataclasses import dataclass

from sendy.common.v1.reseal_pb2 import ResealRequest, ResealResult
from sendy_common.db.database import Database
from sendy_common.rpc.auth import Caller
from sendy_common.secrets.resealing import reseal_page
from sendy_common.secrets.sealing import Sealer
from sendy_intake.tables import bodies


@dataclass
class BodyResealing:
    db: Database
    sealer: Sealer

    async def reseal_bodies(self, request: ResealRequest, _: Caller) -> ResealResult:
        return await reseal_page(self.db, self.sealer, request, [bodies.c.email_id])
