"""The gRPC methods that serve the OpenAPI documents, which `make protos` writes."""

from importlib.resources import files

from google.api.httpbody_pb2 import HttpBody

from sendy.intake.v1.openapi_pb2 import GetOpenApiRequest
from sendy_common.rpc.auth import Caller


class OpenApi:
    async def get_open_api(self, request: GetOpenApiRequest, _: Caller) -> HttpBody:
        return _body("openapi.json")

    async def get_admin_open_api(self, request: GetOpenApiRequest, _: Caller) -> HttpBody:
        return _body("admin-openapi.json")


def _body(name: str) -> HttpBody:
    return HttpBody(content_type="application/json", data=(files("sendy") / name).read_bytes())
