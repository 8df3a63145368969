"""The protos' comments, which generated Python code leaves out."""

from collections.abc import Iterator
from functools import cache

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    ServiceDescriptorProto,
)

from sendy_common.rpc import api

_MESSAGE, _FIELD = FileDescriptorProto.MESSAGE_TYPE_FIELD_NUMBER, DescriptorProto.FIELD_FIELD_NUMBER
_SERVICE, _METHOD = FileDescriptorProto.SERVICE_FIELD_NUMBER, ServiceDescriptorProto.METHOD_FIELD_NUMBER


def described(full_name: str) -> dict[str, str]:
    """The `description` member for a message, field, service or method, if it has a comment."""
    comment = _comments().get(full_name)
    return {"description": comment} if comment else {}


@cache
def _comments() -> dict[str, str]:
    comments = {}
    for file in FileDescriptorSet.FromString(api.descriptor_set()).file:
        by_path = {tuple(place.path): place.leading_comments for place in file.source_code_info.location}
        for name, path in _paths(file):
            comments[f"{file.package}.{name}"] = " ".join(by_path.get(path, "").split())
    return comments


def _paths(file: FileDescriptorProto) -> Iterator[tuple[str, tuple[int, ...]]]:
    for outer, message in enumerate(file.message_type):
        yield message.name, (_MESSAGE, outer)
        for inner, field in enumerate(message.field):
            yield f"{message.name}.{field.name}", (_MESSAGE, outer, _FIELD, inner)
    for outer, service in enumerate(file.service):
        yield service.name, (_SERVICE, outer)
        for inner, method in enumerate(service.method):
            yield f"{service.name}.{method.name}", (_SERVICE, outer, _METHOD, inner)
