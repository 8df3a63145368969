"""The OpenAPI document of one listener."""

import re
from collections import Counter
from http import HTTPStatus
from importlib.metadata import version

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from openapi.comments import described
from openapi.schemas import Json, Schemas
from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT, AUDIENCE_ANYONE, AUDIENCE_OPERATOR
from sendy.events.v1.events_pb2 import AccountEvent, JobEvent
from sendy_common.errors import KINDS
from sendy_common.rpc import api

_ABOUT = (
    "An unknown query parameter is refused, and so is an unknown member of a JSON body unless it is empty. "
    "Later releases may add members, enum values and error names."
)
_KEYS: dict[int, tuple[str, str]] = {
    AUDIENCE_ACCOUNT: ("ApiKey", "An account's API key."),
    AUDIENCE_OPERATOR: ("AdminKey", "A named admin key, or SENDY_ADMIN_KEY."),
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": True,
    "description": "Names this send, for good. Sending the same message under it again makes no new jobs.",
    "schema": {"type": "string", "pattern": "^[ -~]+$", "maxLength": 256, "examples": ["welcome/user-123"]},
}
_RETRY_AFTER = {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}


def document(title: str, *audiences: int) -> Json:
    requests, replies = Schemas(replies=False), Schemas(replies=True)
    services = api.services(*audiences)
    paths: dict[str, Json] = {}
    methods = [method for service in services for method in service.methods if _verb(method)]
    namesakes = Counter(method.name for method in methods)
    for method in methods:
        rule, verb = api.http_rule(method), _verb(method)
        path = getattr(rule, verb)
        paths.setdefault(path, {})[verb] = {
            "operationId": (_tag(method.containing_service) if namesakes[method.name] > 1 else "") + method.name,
            **_heading(method),
            **_request(method, path, rule.body, requests),
            "responses": _responses(method, path, verb, replies),
        }
    keys = [_KEYS[audience] for audience in audiences if audience in _KEYS]
    posts = _webhook_posts(replies) if AUDIENCE_ACCOUNT in audiences else {}
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": version("sendy"), "description": _ABOUT},
        "tags": [{"name": _tag(service), **described(service.full_name)} for service in services],
        "paths": paths,
        "webhooks": posts,
        "components": {
            "securitySchemes": {name: {"type": "http", "scheme": "bearer", "description": text} for name, text in keys},
            "schemas": requests.named | replies.named | {"Error": _error_schema()},
            "responses": {_error_name(kind.http): _error_response(kind.http) for kind in KINDS.values()},
        },
    }


def _webhook_posts(schemas: Schemas) -> Json:
    """What Sendy posts to an account's endpoints. It adds the schema `WebhookEvent`."""
    kinds = []
    for event in (JobEvent.DESCRIPTOR, AccountEvent.DESCRIPTOR):
        kind, time = (schemas.field(event.fields_by_name[name]) for name in ("type", "time"))
        schemas.named[f"{event.name}Post"] = _object(type=kind, timestamp=time, data=schemas.message(event))
        kinds.append({"$ref": f"#/components/schemas/{event.name}Post"})
    schemas.named["WebhookEvent"] = {"oneOf": kinds}
    post = {
        "operationId": "ReceiveEvent",
        "description": "Signed as Standard Webhooks defines. Each event comes at least once, in no fixed order.",
        "parameters": [
            {"name": f"webhook-{name}", "in": "header", "required": True, "schema": {"type": "string"}}
            for name in ("id", "timestamp", "signature")
        ],
        "requestBody": {"required": True, **_content({"$ref": "#/components/schemas/WebhookEvent"})},
        "responses": {"2XX": {"description": "Taken. After any other answer it is posted again."}},
    }
    return {"event": {"post": post}}


def _verb(method: MethodDescriptor) -> str:
    """Empty for a method that is served by gRPC alone."""
    return api.http_rule(method).WhichOneof("pattern") or ""


def _tag(service: ServiceDescriptor) -> str:
    return str(service.name.removesuffix("Service"))


def _heading(method: MethodDescriptor) -> Json:
    audience = api.audience(method.containing_service)
    description = described(method.full_name)["description"]
    enough = api.scopes(method) if audience == AUDIENCE_ACCOUNT else []
    scopes = " or ".join(f"`{scope}`" for scope in enough if scope != "full")
    return {
        "tags": [_tag(method.containing_service)],
        "description": description + (f" A key of scope {scopes} is enough." if scopes else ""),
        "security": [{_KEYS[audience][0]: []}] if audience in _KEYS else [],
    }


def _request(method: MethodDescriptor, path: str, body: str, schemas: Schemas) -> Json:
    """The fields that the path does not take are the body if there is one, and the query if not."""
    message = method.input_type
    in_path = re.findall(r"\{(\w+)\}", path)
    parameters: list[Json] = [
        {
            "name": field.name,
            "in": "path" if field.name in in_path else "query",
            "required": field.name in in_path,
            "schema": schemas.field(field),
            **described(field.full_name),
        }
        for field in message.fields
        if field.name in in_path or not body
    ]
    parameters += [_IDEMPOTENCY_KEY] if api.submits(method) else []
    request: Json = {"parameters": parameters}
    rest = [field for field in message.fields if field.name not in in_path]
    if body and rest:
        if body != "*":
            schema = schemas.field(message.fields_by_name[body])
        else:
            schema = schemas.members(rest) if in_path else schemas.message(message)
        request["requestBody"] = {"required": True, **_content(schema)}
    return request


def _responses(method: MethodDescriptor, path: str, verb: str, schemas: Schemas) -> Json:
    audience, submits = api.audience(method.containing_service), api.submits(method)
    possible = {
        400: True,
        401: audience != AUDIENCE_ANYONE or verb != "get",
        402: submits or (api.owner(method.containing_service) == "billing" and verb == "post"),
        403: audience == AUDIENCE_ACCOUNT or (audience == AUDIENCE_ANYONE and verb != "get"),
        404: "{" in path or audience == AUDIENCE_OPERATOR or "account_id" in method.input_type.fields_by_name,
        409: verb in ("post", "patch"),
        413: verb in ("post", "patch"),
        429: submits,
        500: True,
        503: True,
    }
    success = HTTPStatus.ACCEPTED if submits else HTTPStatus.OK
    responses = {str(success.value): {"description": success.phrase, **_content(schemas.message(method.output_type))}}
    return responses | {
        str(status): {"$ref": f"#/components/responses/{_error_name(status)}"}
        for status in possible
        if possible[status]
    }


def _error_name(status: int) -> str:
    return f"Error{status}"


def _error_response(status: int) -> Json:
    names = ", ".join(f"`{name}`" for name, kind in KINDS.items() if kind.http == status)
    response = {"description": names, **_content({"$ref": "#/components/schemas/Error"})}
    return response | ({"headers": {"Retry-After": _RETRY_AFTER}} if status in (429, 503) else {})


def _error_schema() -> Json:
    status = {"type": "integer"}
    name = {"type": "string", "enum": list(KINDS), "description": "Stable, for programs."}
    message = {"type": "string", "description": "For people. It names the field and the cure."}
    again = _object(message=message, type=name, code=status) | {"description": "The same, where some SDKs look."}
    field = {"type": "string", "description": "The member or parameter that is at fault, where one is."}
    bad_email = _object(index={"type": "integer", "minimum": 0}, field=field, message=message)
    errors = {"type": "array", "items": bad_email, "description": "Each bad email of a refused batch."}
    schema = _object(statusCode=status, name=name, message=message, error=again)
    schema["properties"] |= {"field": field, "errors": errors}
    return schema


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
