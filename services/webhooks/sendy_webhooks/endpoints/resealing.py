"""The gRPC method behind `sendy reseal`."""

from dataclasses import dataclass

from sendy.common.v1.reseal_pb2 import ResealRequest, ResealResult
from sendy_common.db.database import Database
from sendy_common.rpc.auth import Caller
from sendy_common.secrets.resealing import reseal_page
from sendy_common.secrets.sealing import Sealer
from sendy_webhooks.tables import endpoints, retired_secrets


@dataclass
class Resealing:
    db: Database
    sealer: Sealer

    async def reseal_webhook_secrets(self, request: ResealRequest, _: Caller) -> ResealResult:
        return await reseal_page(self.db, self.sealer, request, [endpoints.c.id, retired_secrets.c.endpoint_id])
