"""What the protos say about the API: its services, who may call them, and who serves them."""

import importlib
from functools import cache
from importlib.resources import files
from typing import Any

from google.api import annotations_pb2
from google.api.http_pb2 import HttpRule
from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet, MethodOptions

from sendy.common.v1 import options_pb2
from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT, AUDIENCE_ANYONE, AUDIENCE_OPERATOR

PUBLIC = (AUDIENCE_ACCOUNT, AUDIENCE_ANYONE)
HTTP_RULE: Any = annotations_pb2.http


def descriptor_set() -> bytes:
    """Every proto, with its comments."""
    return (files("sendy") / "descriptors.binpb").read_bytes()


@cache
def services(*audiences: int) -> list[ServiceDescriptor]:
    modules = [
        importlib.import_module(file.name.removesuffix(".proto").replace("/", ".") + "_pb2")
        for file in FileDescriptorSet.FromString(descriptor_set()).file
        if file.service
    ]
    return [
        service
        for module in modules
        for service in module.DESCRIPTOR.services_by_name.values()
        if audience(service) in audiences
    ]


def audience(service: ServiceDescriptor) -> int:
    return int(service.GetOptions().Extensions[options_pb2.audience])


def owner(service: ServiceDescriptor) -> str:
    """The process that serves it: `sendy.billing.v1.CreditService` is billing's."""
    return service.full_name.split(".")[1]


def allows_send_scope(method: MethodDescriptor) -> bool:
    return bool(method.GetOptions().Extensions[options_pb2.send_scope])


def scopes(method: MethodDescriptor) -> list[str]:
    """Those whose keys may call an account's method."""
    reads = _only_reads(method)
    supports = reads or method.GetOptions().Extensions[options_pb2.support_scope]
    allowed = {"send": allows_send_scope(method), "read": reads, "support": supports, "full": True}
    return [scope for scope in allowed if allowed[scope]]


def submits(method: MethodDescriptor) -> bool:
    return bool(method.GetOptions().Extensions[options_pb2.submits])


def is_audited(method: MethodDescriptor) -> bool:
    """Unless the proto says otherwise, whatever may change something is, so that no new route can forget."""
    if choice := method.GetOptions().Extensions[options_pb2.audit]:
        return bool(choice == options_pb2.AUDIT_ALWAYS)
    has_actor = audience(method.containing_service) in (AUDIENCE_ACCOUNT, AUDIENCE_OPERATOR)
    return has_actor and not (_only_reads(method) or submits(method))


def _only_reads(method: MethodDescriptor) -> bool:
    return bool(http_rule(method).get) or method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS


def http_path(method: MethodDescriptor) -> str:
    """Empty for a method that is served by gRPC alone."""
    verb = http_rule(method).WhichOneof("pattern")
    return str(getattr(http_rule(method), verb)) if verb else ""


def http_rule(method: MethodDescriptor) -> HttpRule:
    rule: HttpRule = method.GetOptions().Extensions[HTTP_RULE]
    return rule


def json_twin(method: MethodDescriptor) -> str:
    """The name under which Envoy calls a method whose JSON body it hands over unread, or "" if it has none."""
    body = http_rule(method).body
    message = method.input_type.fields_by_name[body].message_type if body not in ("", "*") else method.input_type
    return f"{method.name}Json" if body and message and message.full_name != "google.api.HttpBody" else ""


def wire_names(method: MethodDescriptor) -> list[str]:
    return [name for name in (method.name, json_twin(method)) if name]


def allowed_values(field: FieldDescriptor) -> list[str]:
    return str(field.GetOptions().Extensions[options_pb2.values]).split()
