"""JSON schemas for messages, as they are read from requests and printed in replies."""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from openapi.comments import described
from sendy.common.v1 import options_pb2
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.rpc import api
from sendy_common.rpc.json_body import free_form

Json = dict[str, Any]

_BYTE_VALUES = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 255}}
_NODE_BUFFER = {
    "type": "object",
    "properties": {"type": {"const": "Buffer"}, "data": _BYTE_VALUES},
    "required": ["type", "data"],
}
_SCALARS: dict[int, Json] = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "format": "byte"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "format": "int64", "minimum": 0},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
}
_WELL_KNOWN: dict[str, Json] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Value": {},
    "google.protobuf.Struct": {"type": "object", "additionalProperties": True},
    "google.protobuf.ListValue": {"type": "array", "items": {"type": "string"}},
    "google.api.HttpBody": {"type": "object"},  # passed through as it is, and always JSON here
}
# Request fields that mean the same wherever they are.
_CONVENTIONS: dict[str, Json] = {
    "limit": {"minimum": 1, "maximum": MAX_PAGE_SIZE},
    "id": {"format": "uuid"},
    "after": {"format": "uuid"},
    "account_id": {"format": "uuid"},
    "webhook_id": {"format": "uuid"},
}
_EVENTS = "sendy.events.v1"
_JOB_TYPE, _ACCOUNT_TYPE = f"{_EVENTS}.JobEvent.type", f"{_EVENTS}.AccountEvent.type"
# Fields that take the values which others declare.
_VALUES_OF = {
    "TimelineEntry.type": [_JOB_TYPE],
    "Delivery.event_type": [_JOB_TYPE, _ACCOUNT_TYPE, "sendy.webhooks.v1.Delivery.event_type"],
    "Webhook.events": [_JOB_TYPE, _ACCOUNT_TYPE],
    "CreateWebhookRequest.events": [_JOB_TYPE, _ACCOUNT_TYPE],
    **{
        f"{message}.{name}": [f"sendy.intake.v1.Job.{name}"]
        for message in ("TimelineEntry", "JobEvent")
        for name in ("status", "delivery_status")
    },
}


def _values(field: FieldDescriptor) -> list[str]:
    sources = _VALUES_OF.get(".".join(field.full_name.split(".")[-2:]), [field.full_name])
    return [value for name in sources for value in api.allowed_values(descriptor_pool.Default().FindFieldByName(name))]


def is_required(field: FieldDescriptor) -> bool:
    return bool(field.GetOptions().Extensions[options_pb2.required])


class Schemas:
    """Makes schemas for either requests or replies, and gathers the named ones that they refer to."""

    def __init__(self, *, replies: bool) -> None:
        self.named: dict[str, Json] = {}
        self._replies = replies

    def message(self, message: Descriptor) -> Json:
        if message.full_name in _WELL_KNOWN:
            return _WELL_KNOWN[message.full_name]
        # A message that travels both ways has other required members in each, so it needs two names.
        name = message.name if self._replies or message.name.endswith("Request") else f"{message.name}Input"
        self.named[name] = described(message.full_name) | self.members(message.fields)
        return {"$ref": f"#/components/schemas/{name}"}

    def members(self, fields: Iterable[FieldDescriptor]) -> Json:
        properties, required = {}, []
        for field in fields:
            properties[field.name] = self.field(field) | described(field.full_name)
            # A reply prints every field, even when empty, unless it can tell empty from absent.
            if not field.has_presence if self._replies else is_required(field):
                required.append(field.name)
        closed = {} if self._replies else {"additionalProperties": False}
        return {"type": "object", "properties": properties, **closed} | ({"required": required} if required else {})

    def field(self, field: FieldDescriptor) -> Json:
        if field.message_type and field.message_type.GetOptions().map_entry:
            return {"type": "object", "additionalProperties": self.field(field.message_type.fields_by_name["value"])}
        options = field.GetOptions().Extensions
        inner = free_form.SHAPES.get(field.full_name, field.message_type)
        schema = dict(self.message(inner) if inner else _SCALARS[field.type])
        if not self._replies and field.type == FieldDescriptor.TYPE_BYTES:
            schema = {"anyOf": [schema, _BYTE_VALUES, _NODE_BUFFER]}
        if not (self._replies or inner or options[options_pb2.example]):  # an `id` with an example may be a name
            schema |= _CONVENTIONS.get(field.name, {})
        if values := _values(field):
            schema["enum"] = values
        if example := options[options_pb2.example]:
            schema["examples"] = [example]
        if not field.is_repeated:
            return schema
        many = {"type": "array", "items": schema}
        return {"oneOf": [schema, many]} if options[options_pb2.one_or_many] else many
