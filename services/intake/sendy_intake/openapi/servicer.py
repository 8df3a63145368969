"""The gRPC methods that serve the OpenAPI documents."""

import json
from functools import cache

from google.api.httpbody_pb2 import HttpBody

from sendy.common.v1.options_pb2 import AUDIENCE_OPERATOR
from sendy.intake.v1.openapi_pb2 import GetOpenApiRequest
from sendy_common.rpc import api
from sendy_common.rpc.auth import Caller
from sendy_intake.openapi.document import document


class OpenApi:
    async def get_open_api(self, request: GetOpenApiRequest, _: Caller) -> HttpBody:
        return _body("Sendy", *api.PUBLIC)

    async def get_admin_open_api(self, request: GetOpenApiRequest, _: Caller) -> HttpBody:
        return _body("Sendy for operators", AUDIENCE_OPERATOR)


@cache
def _body(title: str, *audiences: int) -> HttpBody:
    return HttpBody(content_type="application/json", data=json.dumps(document(title, *audiences)).encode())
