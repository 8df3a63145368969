"""The gRPC method behind `/healthz`."""

from sendy.intake.v1 import health_pb2 as pb
from sendy_common.rpc.auth import Caller


class Health:
    async def get_health(self, request: pb.GetHealthRequest, _: Caller) -> pb.Health:
        return pb.Health(status="ok")
