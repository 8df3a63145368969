"""Fills a request from JSON, by its descriptor, and refuses the members that it does not know."""

import difflib
import re
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message

from sendy.intake.v1.emails_pb2 import Attachment, SendEmailRequest
from sendy.intake.v1.job_actions_pb2 import JobFilter
from sendy_common.errors import SendyError, bad_field, invalid
from sendy_common.fields import file_types, quoted
from sendy_common.rpc import api
from sendy_common.rpc.json_body import free_form, syntax, values
from sendy_common.rpc.json_body.syntax import Budget, starts_with

_LOOKS_ALIKE = 0.55  # `acct` for `account_id`, but not `ticket_id`
_GUESS_STEPS = 50
_MAX_FIELDS_LISTED = 6

_NOT_UTF8 = "The body is not UTF-8. Send all text as UTF-8, and files in base64."
_HEADER = SendEmailRequest.DESCRIPTOR.fields_by_name["headers"].message_type
_LEAD_IN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+")

Faults = dict[int, SendyError]


def read_into(request: Message, method: MethodDescriptor, data: bytes, budget: Budget) -> Faults:
    """`request` holds what the path and the query gave, and the body adds to it.

    A send's unknown members are returned by the position of their email, and not raised: earlier releases took such
    requests, and those must still replay. So are the other faults of a batch, whose refusal lists them all.
    """
    lead_in = _LEAD_IN.match(data)
    body = memoryview(data)[lead_in.end() if lead_in else 0 :]
    if not body or syntax.is_empty(body):  # PHP writes an empty object as `[]`
        return {}
    reader = _Reader(method, budget)
    try:
        reader.read(request, body)
    except msgspec.DecodeError as error:
        raise _not_json(error, len(body)) from None
    except RecursionError:
        raise invalid("The body is nested too deeply.") from None
    except UnicodeError:
        raise invalid(_NOT_UTF8) from None
    return reader.faults


def _not_json(error: msgspec.DecodeError, size: int) -> SendyError:
    cause = (
        str(error)
        .removeprefix("JSON is malformed: ")
        .replace("Input data was truncated", f"it ends too soon (byte {size})")
    )
    return invalid(_NOT_UTF8 if "UTF-8" in cause else f"The body is not valid JSON: {cause}.")


@cache
def _fields_by_spelling(message: Descriptor) -> dict[str, FieldDescriptor]:
    return {name: field for field in message.fields for name in (field.json_name, field.name)}


class _Reader:
    def __init__(self, method: MethodDescriptor, budget: Budget) -> None:
        self._body_field = method.input_type.fields_by_name.get(api.http_rule(method).body)
        self._submits = api.submits(method)
        self._budget = budget
        self._position = 0
        self.faults: Faults = {}

    def read(self, request: Message, body: memoryview) -> None:
        field = self._body_field
        many = bool(field and field.is_repeated)
        if not (starts_with(body, "{") or (many and starts_with(body, "["))):
            msgspec.json.decode(body, type=msgspec.Raw)  # it may be no JSON at all
            raise invalid(f"The body must be a JSON {'array' if many else 'object'}.")
        if not field or not many:
            self._message(getattr(request, field.name) if field else request, "", body)
            return
        for position, item in enumerate(syntax.items(field.name, body, self._budget)):
            self._position = position
            email = getattr(request, field.name).add()
            try:
                if not starts_with(item, "{"):
                    raise values.wrong(f"{field.name}[{position}]", "an object", item)
                self._message(email, "", item)
            except SendyError as error:
                email.Clear()  # half an email might match a stored one
                self.faults[position] = invalid(error.message, field=error.field)

    def _message(self, message: Any, path: str, value: memoryview) -> None:
        kind = message.DESCRIPTOR.full_name
        if kind in free_form.KINDS:
            free_form.read(message, path, value, self._budget)
        elif kind == "google.protobuf.Timestamp":
            message.FromDatetime(values.time(path, value))
        elif starts_with(value, "{"):
            self._members(message, f"{path}." if path else "", value)
        else:
            names = ", ".join(f"`{field.name}`" for field in message.DESCRIPTOR.fields[:2])
            raise values.wrong(path, f"an object with members such as {names}", value)
        message.SetInParent()

    def _members(self, message: Any, prefix: str, value: memoryview) -> None:
        fields, media_type = _fields_by_spelling(message.DESCRIPTOR), ""
        given = set()
        for name, member in syntax.members(value, self._budget):
            field = fields.get(name)
            if field and not syntax.is_empty(member):
                if field.name in given:
                    self._refuse_unless_replayed(bad_field(prefix + name, "is given twice. Keep one."))
                given.add(field.name)
            if field and isinstance(message, JobFilter) and syntax.is_empty(member):
                # Left out in silence, it would widen a bulk action.
                raise bad_field(prefix + name, "is empty. Give it a value, or leave it out.")
            if not field:
                self._unknown_member(message.DESCRIPTOR, prefix, name, member)
            elif syntax.is_empty(member) and not _tells_empty_from_absent(field, member):
                continue
            elif field.type == FieldDescriptor.TYPE_BYTES:
                content, media_type = values.file(prefix + name, member, self._budget)
                setattr(message, field.name, content)
            else:
                self._field(message, field, prefix + name, member)
        if media_type and isinstance(message, Attachment):
            _declare_type(message, media_type)

    def _field(self, message: Any, field: FieldDescriptor, path: str, value: memoryview) -> None:
        inner = field.message_type
        if inner and inner.GetOptions().map_entry:
            self._map(getattr(message, field.name), inner.fields_by_name["value"], path, value)
        elif field.is_repeated:
            entries = getattr(message, field.name)
            for item in syntax.items(path, value, self._budget):
                item_path = f"{path}[{len(entries)}]" if starts_with(value, "[") else path
                if inner:
                    self._message(entries.add(), item_path, item)
                else:
                    entries.append(values.SCALARS[field.cpp_type](item_path, item))
        elif inner:
            self._message(getattr(message, field.name), path, value)
            free_form.keep_as_written(message, field, value)
            if (shape := free_form.SHAPES.get(field.full_name)) and starts_with(value, "{"):
                for name, member in syntax.members(value, self._budget):
                    if name not in shape.fields_by_name:
                        self._unknown_member(shape, f"{path}.", name, member)
        else:
            setattr(message, field.name, values.SCALARS[field.cpp_type](path, value))

    def _map(self, entries: Any, field: FieldDescriptor, path: str, value: memoryview) -> None:
        if not starts_with(value, "{"):
            raise values.wrong(path, "an object of names and values", value)
        seen = set()
        for name, member in syntax.members(value, self._budget):
            entry_path = f"{path}.{_shown(name)}"
            if name in seen:
                raise bad_field(entry_path, "is given twice. Keep one.")
            seen.add(name)
            entry = entries[name]  # which adds it, empty, as a `null` leaves it
            if syntax.is_null(member):
                continue
            if field.message_type:
                self._message(entry, entry_path, member)
            elif field.containing_type == _HEADER:
                entries[name] = values.header(name, entry_path, member, self._budget)
            else:
                entries[name] = values.SCALARS[field.cpp_type](entry_path, member)

    def _unknown_member(self, message: Descriptor, prefix: str, name: str, value: memoryview) -> None:
        if syntax.holds_nothing(value) or self._position in self.faults:
            return
        self._budget.spend(_GUESS_STEPS)
        self._refuse_unless_replayed(bad_field(prefix + _shown(name), f"is not a field. {_cure(message, name)}"))

    def _refuse_unless_replayed(self, refusal: SendyError) -> None:
        if not self._submits:
            raise refusal
        self.faults.setdefault(self._position, refusal)


def _cure(message: Descriptor, unknown: str) -> str:
    names = list(message.fields_by_name)
    if meant := difflib.get_close_matches(unknown[:60].lower(), names, 1, _LOOKS_ALIKE):
        return f"Did you mean `{meant[0]}`?"
    if 0 < len(names) <= _MAX_FIELDS_LISTED:
        return f"Remove it. The fields are {', '.join(f'`{name}`' for name in names)}."
    return "Remove it."


def _tells_empty_from_absent(field: FieldDescriptor, value: memoryview) -> bool:
    """An update may need to say that a text or a list is now empty."""
    if field.message_type:
        return field.message_type.full_name in free_form.TAKE_LISTS and starts_with(value, "[")
    return field.type == FieldDescriptor.TYPE_STRING and not field.is_repeated and starts_with(value, '"')


def _declare_type(attachment: Attachment, uri_type: str) -> None:
    """A `data:` URI's type counts only where it tells something new, so that a file is the same in every form."""
    known = (file_types.of_name(attachment.filename), file_types.UNKNOWN)
    if not attachment.content_type and "/" in uri_type and uri_type.lower() not in known:
        attachment.content_type = uri_type


def _shown(name: str) -> str:
    return quoted(name)[1:-1]
