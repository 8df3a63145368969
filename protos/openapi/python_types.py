"""The Python client's types, from the OpenAPI document."""

import keyword

from openapi.schemas import Json

_HEAD = '''"""The API's requests and replies. `make protos` writes this file from the OpenAPI document."""

# fmt: off
# ruff: noqa
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict
'''
_PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict[str, Any]"}
# What the client writes as text.
_ALSO_TAKEN = {"date-time": "str | datetime", "byte": "str | bytes"}


def module(document: Json) -> str:
    schemas = dict(document["components"]["schemas"])
    for operation in (methods["get"] for methods in document["paths"].values() if "get" in methods):
        if query := {each["name"]: each["schema"] for each in operation["parameters"] if each["in"] == "query"}:
            schemas[f"{operation['operationId']}Query"] = {"properties": query}
    schemas["ErrorName"] = schemas["Error"]["properties"]["name"]
    # Aliases come last, since they are evaluated at once.
    in_order = sorted(schemas, key=lambda name: ("properties" not in schemas[name], name))
    return "\n\n".join((_HEAD, *(_definition(name, schemas[name]) for name in in_order)))


def _definition(name: str, schema: Json) -> str:
    sent = name.endswith(("Request", "Input", "Query"))
    if "properties" not in schema:
        return f"{name} = {_type(schema, sent)}\n"
    members = {}
    for member, inner in schema["properties"].items():
        kind = repr(_type(inner, sent))
        note = f"  # {' '.join(inner['description'].split())}" if "description" in inner else ""
        members[member] = kind if member in schema.get("required", ()) else f"NotRequired[{kind}]", note
    if any(map(keyword.iskeyword, members)) or not members:
        lines = "".join(f'    "{member}": {kind},{note}\n' for member, (kind, note) in members.items())
        return f'{name} = TypedDict("{name}", {{\n{lines}}})\n'
    lines = "".join(f"    {member}: {kind}{note}\n" for member, (kind, note) in members.items())
    return f"class {name}(TypedDict):\n{lines}"


def _type(schema: Json, sent: bool) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return " | ".join(_type(each, sent) for each in choices)
    if "enum" in schema:
        return f"Literal[{', '.join(map(repr, schema['enum']))}]"
    if schema.get("type") == "array":
        return f"list[{_type(schema['items'], sent)}]"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"dict[str, {_type(schema['additionalProperties'], sent)}]"
    return (sent and _ALSO_TAKEN.get(schema.get("format", ""))) or _PLAIN.get(schema.get("type", ""), "Any")
