"""What the protos say about the API: its services, who may call them, and who serves them."""

import importlib
from functools import cache
from importlib.resources import files

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from sendy.common.v1 import options_pb2
from sendy.common.v1.options_pb2 import AUDIENCE_ACCOUNT, AUDIENCE_ANYONE

PUBLIC = (AUDIENCE_ACCOUNT, AUDIENCE_ANYONE)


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


def submits(method: MethodDescriptor) -> bool:
    return bool(method.GetOptions().Extensions[options_pb2.submits])


def allowed_values(field: FieldDescriptor) -> list[str]:
    return str(field.GetOptions().Extensions[options_pb2.values]).split()
