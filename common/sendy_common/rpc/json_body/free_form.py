"""Reads the members that take any JSON, such as a template's variables."""

from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor
from google.protobuf.struct_pb2 import NULL_VALUE, ListValue, Struct, Value

from sendy.intake.v1.templates_pb2 import TemplateChoice
from sendy_common.errors import invalid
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
        raise invalid(f"`{path}` is over {MAX_BYTES // 1024} KB. Make it smaller.")
    if isinstance(message, Struct) and not starts_with(value, "{"):
        raise values.wrong(path, "an object", value)
    if isinstance(message, ListValue) and not starts_with(value, "["):
        raise values.wrong(path, "a list", value)
    budget.spend(scanning=8 * len(value))
    try:
        given = msgspec.json.decode(value)
        if isinstance(message, Value):
            _set(message, given, budget, MAX_DEPTH)
        else:
            _fill(message, given, budget, MAX_DEPTH)
    except (RecursionError, msgspec.DecodeError):
        raise invalid(f"`{path}` is nested too deeply, or holds a number that is too large.") from None


def _fill(container: Struct | ListValue, given: Any, budget: Budget, depth_left: int) -> None:
    if not depth_left:
        raise RecursionError
    budget.spend(_STEPS_FOR_EACH_VALUE * len(given))
    container.Clear()  # which also marks an empty one as present
    if isinstance(container, Struct):
        for name, each in given.items():
            _set(container.fields[name], each, budget, depth_left - 1)
    else:
        for each in given:
            _set(container.values.add(), each, budget, depth_left - 1)


def _set(value: Value, given: object, budget: Budget, depth_left: int) -> None:
    if isinstance(given, str):
        value.string_value = given
    elif isinstance(given, bool):
        value.bool_value = given
    elif isinstance(given, int) and abs(given) >= FIRST_INEXACT:
        value.string_value = str(given)  # a long id keeps its digits
    elif isinstance(given, int | float):
        value.number_value = given
    elif given is None:
        value.null_value = NULL_VALUE
    else:
        _fill(value.struct_value if isinstance(given, dict) else value.list_value, given, budget, depth_left)
