"""Reads which template a send or a preview asks for, and with what."""

from typing import Any, NamedTuple

import msgspec
from google.protobuf.struct_pb2 import Struct, Value

from sendy.intake.v1.templates_pb2 import PreviewTemplateRequest
from sendy_common.errors import bad_field, invalid
from sendy_common.fields import locales, quoted
from sendy_common.rpc.json_body.free_form import FIRST_INEXACT, MAX_BYTES, MAX_DEPTH
from sendy_intake.templates.sources import is_name

MAX_KEPT_BYTES = 64 * 1024
MAX_VERSION = 2**31 - 1
MAX_LOCALE_LENGTH = 500
_MAX_PROTOBUF_BYTES = 7 * MAX_BYTES  # the most that this much JSON can grow to
_IN_A_PREVIEW = {"unsubscribe_url": msgspec.Raw(b'"https://sendy.invalid/unsubscribe/preview"')}


class Choice(NamedTuple):
    """All but `written_json` goes into a fingerprint, so it has one form for all spellings, which cannot change."""

    id: str  # or name, in lower case
    version: int  # 0 for the newest
    locale: str
    variables_json: bytes
    written_json: bytes  # the variables in the order given, and with 10.0 apart from 10


def read_choice(template: Value) -> Choice | None:
    """None for an empty value. A bare name stands for an object with that `id`."""
    if template.ByteSize() > _MAX_PROTOBUF_BYTES:
        raise _too_large("template.variables")
    given = _plain("template", template)
    if given in (None, "", []):
        return None
    given = {"id": given} if isinstance(given, str) else given
    if not isinstance(given, dict):
        raise bad_field("template", "must be an object with members such as `id` and `variables`.")
    name = _member(given, "id", str, "a template's id or name").strip()
    if not is_name(name):
        raise bad_field("template.id", f"must be a template's id or name, not {quoted(name)}.")
    version = given.get("version")
    if isinstance(version, str) and version.isascii() and version.isdecimal() and len(version) < 10:
        given["version"] = int(version)
    return _choice(
        "template.",
        name,
        _member(given, "version", int, "a whole number"),
        _member(given, "locale", str, "a language tag such as de or de-CH"),
        _member(given, "variables", dict, "an object of names and values"),
        _member(given, "variables_json", str, "a JSON object, as text"),
    )


def preview_choice(request: PreviewTemplateRequest) -> Choice:
    if request.variables.ByteSize() > _MAX_PROTOBUF_BYTES:
        raise _too_large("variables")
    variables = {name: _plain(name, value) for name, value in request.variables.fields.items()}
    choice = _choice("", request.id, request.version, request.locale, variables, request.variables_json)
    given = msgspec.json.decode(choice.written_json, type=dict[str, msgspec.Raw])
    return choice._replace(written_json=msgspec.json.encode(_IN_A_PREVIEW | given))


def kept_variables(given: Struct) -> dict[str, Any]:
    """Those to preview a template with, as they are stored."""
    variables = {name: _plain(name, value) for name, value in given.fields.items()}
    encoded = msgspec.json.encode(variables)
    if len(encoded) > MAX_KEPT_BYTES:
        raise bad_field("preview_variables", f"is over {MAX_KEPT_BYTES // 1024} KB. Make it smaller.")
    if b"\\u0000" in encoded.replace(b"\\\\", b""):  # an escaped backslash before it is only text
        raise bad_field("preview_variables", "cannot hold the character U+0000.")
    return variables


def _choice(prefix: str, name: str, version: int, locale: str, variables: dict[str, Any], written: str) -> Choice:
    if not 0 <= version <= MAX_VERSION:
        raise bad_field(f"{prefix}version", "must be one of the template's versions, which count from 1.")
    if written:
        variables = _read_json(f"{prefix}variables_json", written)
    variables_json = msgspec.json.encode(variables, order="sorted")
    if len(variables_json) > MAX_BYTES:
        raise _too_large(f"{prefix}variables")
    if len(locale) > MAX_LOCALE_LENGTH or locales.preferences(locale) is None:
        raise bad_field(f"{prefix}locale", f"has {quoted(locale)}, which is not a language tag such as de or de-CH.")
    return Choice(
        name.lower(), version, locales.key(locale.strip()), variables_json, written.encode() or variables_json
    )


def _read_json(field: str, written: str) -> dict[str, Any]:
    """The variables as they would be read from a `Struct`."""
    if len(written) > MAX_BYTES:
        raise _too_large(field)
    try:
        return dict(_as_in_a_struct(field, msgspec.json.decode(written, type=dict[str, Any]), MAX_DEPTH))
    except (msgspec.DecodeError, RecursionError):
        raise bad_field(field, f"must be a JSON object, as text, at most {MAX_DEPTH} levels deep.") from None


def _as_in_a_struct(name: str, value: Any, depth_left: int) -> Any:
    if isinstance(value, dict | list) and not depth_left:
        raise RecursionError
    if isinstance(value, dict):
        return {member: _as_in_a_struct(member, each, depth_left - 1) for member, each in value.items()}
    if isinstance(value, list):
        return [_as_in_a_struct(name, each, depth_left - 1) for each in value]
    if isinstance(value, int) and abs(value) >= FIRST_INEXACT:
        return str(value)
    return _number(name, value) if isinstance(value, float) else value


def _too_large(field: str) -> Exception:
    return bad_field(field, f"is over {MAX_BYTES // 1024} KB. Make it smaller.")


def _member(given: dict[str, Any], name: str, kind: type, wanted: str) -> Any:
    value = given.get(name)
    if value in (None, "", []):
        return kind()
    if type(value) is not kind:
        raise bad_field(f"template.{name}", f"must be {wanted}.")
    return value


def _plain(name: str, value: Value) -> Any:
    kind = value.WhichOneof("kind")
    if kind == "struct_value":
        return {member: _plain(member, each) for member, each in value.struct_value.fields.items()}
    if kind == "list_value":
        return [_plain(name, each) for each in value.list_value.values]
    if kind == "number_value":
        return _number(name, value.number_value)
    return None if kind in (None, "null_value") else getattr(value, kind)


def _number(name: str, number: float) -> float:
    """Protobuf keeps every number as a float, so whole ones are made whole again."""
    if not abs(number) < FIRST_INEXACT:
        raise invalid(f"The template's variable {quoted(name)} is a number too large to be exact. Send it as text.")
    return int(number) if number.is_integer() else number
