"""Reads the members that take any JSON, such as a template's variables."""

from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import ListValue, Struct, Value

from sendy.intake.v1.templates_pb2 import TemplateChoice
from sendy_common.errors import bad_field
from sendy_common.rpc.json_body import values
from sendy_common.rpc.json_body.syntax import Budget, starts_with

MAX_BYTES = 256 * 1024
MAX_DEPTH = 30  # protobuf nests three messages for each, and stops at 100
FIRST_INEXACT = 2**53  # protobuf keeps every number as a float
_STEPS_FOR_EACH_VALUE = 2

TAKE_LISTS = ("google.protobuf.Value", "google.protobuf.ListValue")
KINDS = (*TAKE_LISTS, "google.protobuf.Struct")
# Fields that were released as free-form, and have since got members of their own.
SHAPES: dict[str, Descriptor] = {"sendy.intake.v1.SendEmailRequest.template": TemplateChoice.DESCRIPTOR}


def read(message: Value | Struct | ListValue, path: str, value: memoryview, budget: Budget) -> None:
    if len(value) > MAX_BYTES:
        raise bad_field(path, f"is over {MAX_BYTES // 1024} KB. Make it smaller.")
    if isinstance(message, Struct) and not starts_with(value, "{"):
        raise values.wrong(path, "an object", value)
    if isinstance(message, ListValue) and not starts_with(value, "["):
        raise values.wrong(path, "a list", value)
    budget.spend(scanning=8 * len(value))
    try:
        ParseDict(_exact(msgspec.json.decode(value), budget, MAX_DEPTH), message)
    except (RecursionError, msgspec.DecodeError):
        raise bad_field(path, "is nested too deeply, or holds a number that is too large.") from None


def keep_as_written(message: Any, field: FieldDescriptor, value: memoryview) -> None:
    """A `Struct` loses the order of members, and the difference between 10.0 and 10. Templates need both."""
    if field.full_name == "sendy.intake.v1.PreviewTemplateRequest.variables":
        message.variables_json = str(value, "utf-8")
    elif SHAPES.get(field.full_name) is TemplateChoice.DESCRIPTOR and starts_with(value, "{"):
        variables = msgspec.json.decode(value, type=dict[str, msgspec.Raw]).get("variables")
        if variables and starts_with(memoryview(variables), "{"):
            getattr(message, field.name).struct_value["variables_json"] = str(variables, "utf-8")


def _exact(given: Any, budget: Budget, depth_left: int) -> Any:
    """With each long whole number as text, so that an id keeps its digits."""
    if not isinstance(given, dict | list):
        return str(given) if isinstance(given, int) and abs(given) >= FIRST_INEXACT else given
    if not depth_left:
        raise RecursionError
    budget.spend(_STEPS_FOR_EACH_VALUE * len(given))
    if isinstance(given, dict):
        return {name: _exact(each, budget, depth_left - 1) for name, each in given.items()}
    return [_exact(each, budget, depth_left - 1) for each in given]
