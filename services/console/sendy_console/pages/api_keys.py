"""An account's API keys."""

from starlette.responses import Response

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import api_keys_pb2 as pb
from sendy_console.visit import Done, Page, Visit


async def show(visit: Visit) -> Response:
    return visit.render("api_keys.html", keys=await visit.ask(visit.api.keys.ListApiKeys, visit.paging))


async def create(visit: Visit) -> Done:
    request = pb.CreateApiKeyRequest(name=visit.entered("name"), scope=visit.entered("scope"))
    key = await visit.ask(visit.api.keys.CreateApiKey, request)
    return Done("Here is the new key.", go_to=visit.link("/api-keys"), secret=key.secret)


async def revoke(visit: Visit) -> Done:
    await visit.ask(visit.api.keys.DeleteApiKey, IdRequest(id=visit.entered("id")))
    return Done("The key is revoked. It stops working within 5 seconds.")


PAGES = (Page("/api-keys", show, {"create": create, "revoke": revoke}, menu="API keys"),)
