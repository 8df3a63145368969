"""What the audit log says about a call. It is read from the protos, so a new route needs no code here.

Only ids, plain names, numbers and fixed choices are copied. Other text could be a secret or a recipient.
"""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from sendy.intake.v1.audit_log_pb2 import AuditEntry
from sendy.intake.v1.internal_pb2 import KeyOwner
from sendy_common.fields import is_id
from sendy_common.rpc import api

CLIENT_HEADER = "x-forwarded-for"
MAX_DETAIL_LENGTH = 500

_PLAIN_NAME = re.compile(r"(?!.*(sendy|whsec)_\w{20})[\w .-]{1,253}")
_NAMES = ("name", "stream", "template")
_ACCOUNT_IN_PATH = re.compile(r"/v1/admin/accounts/\{(\w+)\}")


def client_address(headers: Mapping[str, str]) -> str:
    """Envoy adds the last address. The client may have made up those before it."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(headers.get(CLIENT_HEADER, "").rpartition(",")[2].strip()))
    return ""


def entry_by(owner: KeyOwner, headers: Mapping[str, str], action: str, target: str) -> AuditEntry:
    """A blank owner is SENDY_ADMIN_KEY."""
    person, key = ("member", "api_key") if owner.account_id else ("operator", "admin_key")
    return AuditEntry(
        actor=owner.email or owner.key_id or "operator",
        actor_type=person if owner.email else key,
        actor_name=owner.key_name if owner.key_id else "SENDY_ADMIN_KEY",
        action=action,
        target=target,
        ip=client_address(headers),
        account_ids=[owner.account_id] if owner.account_id else [],
    )


class Describer:
    """Describes the calls of one method."""

    def __init__(self, method: MethodDescriptor) -> None:
        self._action = method.name
        path = api.http_path(method)
        self._in_path = re.findall(r"\{(\w+)\}", path) if path else ["id"]
        self._kind = re.sub(r"^/v1/(admin/)?|/\{\w+\}", "", path) or method.containing_service.name
        self._account_field = found[1] if (found := _ACCOUNT_IN_PATH.match(path)) else "account_id"

    def before(self, request: Message, owner: KeyOwner, headers: Mapping[str, str]) -> AuditEntry:
        fields = [name for name in self._in_path if name != self._account_field] or self._in_path
        named = [text for name in fields if _PLAIN_NAME.fullmatch(text := _text(request, name))]
        entry = entry_by(owner, headers, self._action, named[-1] if named else self._kind)
        entry.detail = " ".join(_facts(request, self._in_path))[:MAX_DETAIL_LENGTH]
        account_id = _text(request, self._account_field) or _text(getattr(request, "filter", None), "account_id")
        if not owner.account_id and is_id(account_id.strip()):
            entry.account_ids.append(account_id.strip().lower())
        return entry

    def after(self, entry: AuditEntry, reply: Message) -> set[str]:
        """Names what the call made, if it named nothing but its account. Returns the accounts that the reply names."""
        if entry.target == self._kind or entry.target in entry.account_ids:
            made = _text(reply, "id") or _text(reply, "name")
            entry.target = made if _PLAIN_NAME.fullmatch(made) else entry.target
        names = ["id"] if reply.DESCRIPTOR.name == "Account" else ["account_id", "owner_account_id"]
        return {text for name in names if is_id(text := _text(reply, name))}


def _text(message: object, field: str) -> str:
    return value if isinstance(value := getattr(message, field, ""), str) else ""


def _facts(request: Message, left_out: list[str]) -> Iterator[str]:
    for field, value in request.ListFields():
        if field.name in left_out or field.name == "cursor":
            continue
        if field.name == "filter" and isinstance(value, Message):
            yield from (f"filter.{fact}" for fact in _facts(value, []))
        elif isinstance(value, int):
            yield f"{field.name}={str(value).lower()}"
        elif value in api.allowed_values(field) or (field.name in _NAMES and _is_plain(value)):
            yield f"{field.name}={value}"
        else:
            yield field.name


def _is_plain(value: object) -> bool:
    return isinstance(value, str) and _PLAIN_NAME.fullmatch(value) is not None
