"""A submission that has been read and checked, and has no jobs yet."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from sendy_common.errors import SendyError, bad_field, invalid
from sendy_common.fields import one_line, quoted
from sendy_common.fields.addresses import Address, parse_address
from sendy_common.fields.limits import MAX_RECIPIENTS
from sendy_common.fields.streams import DEFAULT_STREAM, stream_name
from sendy_common.rpc.auth import Caller
from sendy_intake.templates.choice import Choice
from sendy_intake.templates.tasks import Rendered

MAX_MESSAGE_ID_LENGTH = 600
MAX_TAGS_LENGTH = 8192  # tags ride on every event
MAX_TAGS = MAX_TAGS_LENGTH // 28  # more could not fit, however short

_KEY = re.compile(r"[ -~]{1,256}")
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')  # RFC 8941 3.3.3


class Unwritten(NamedTuple):
    """An email that waits for its template."""

    choice: Choice
    own_subject: str
    compose: Callable[[Rendered], bytes]


class Unlinked(NamedTuple):
    """An email whose own body asks for its unsubscribe link, which it gets if its stream is bulk."""

    compose: Callable[[str], bytes]


@dataclass(slots=True)
class DraftEmail:
    id: str
    sender: str
    domain: str
    envelope_sender: str
    recipients: list[Address]
    subject: str
    message_id: str
    tags_json: str
    content: bytes
    scheduled_at: datetime | None = None
    expires_at: datetime | None = None
    to_count: int | None = None  # how many of the recipients, which come first, are in `to`; None for all
    stream: str = DEFAULT_STREAM
    template: str = ""  # its name, once the email is written from it
    template_version: int = 0
    resend_of: str | None = None  # the job whose message it sends again
    trackable: bool = False  # it may be HTML to one recipient, and its stream's settings have yet to be applied
    job_ids: list[str] = field(default_factory=list)  # one for each recipient, once it is being submitted
    unwritten: Unwritten | Unlinked | None = None  # if set, `subject` and `content` are not final yet


@dataclass(slots=True)
class Draft:
    account_id: str
    key_space: str  # `api`, `smtp`, `resend` for a bulk resend, or `none` without a key
    key: str
    fingerprint: bytes
    emails: list[DraftEmail]
    request_id: str
    earlier_fingerprints: tuple[bytes, ...] = ()  # what earlier releases made of the same request
    refusal: SendyError | None = None  # a rule newer than some keys, so it applies only if this is no replay
    api_key_id: str = ""
    request_bytes: int = 0
    keyed_fingerprint: bytes = b""  # for the jobs' first events
    is_batch: bool = False
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def key_sha256(self) -> bytes:
        return hashlib.sha256(self.key.encode()).digest()

    @property
    def job_count(self) -> int:
        return sum(len(email.recipients) for email in self.emails)

    @property
    def size_bytes(self) -> int:
        return sum(len(email.content) for email in self.emails)


def required_key(caller: Caller) -> str:
    if not caller.idempotency_keys:
        raise SendyError(
            "idempotency_key_required",
            "Every send needs an `Idempotency-Key` header. Use one that names the occasion, like welcome/user-123.",
            field="Idempotency-Key",
        )
    return read_key("Idempotency-Key", caller.idempotency_keys, may_be_quoted=True)


def read_key(header: str, given: Sequence[str], *, may_be_quoted: bool) -> str:
    key = given[0].strip(" \t")
    if may_be_quoted and (inner := _QUOTED.fullmatch(key)):
        key = re.sub(r"\\(.)", r"\1", inner[1])
    if len(given) > 1:
        problem = "is given more than once. Send it once."
    elif key == "None":
        problem = "is `None`, which some SDKs send for a missing key. Pass a real key."
    elif not _KEY.fullmatch(key):
        problem = "must be 1 to 256 printable ASCII characters."
    else:
        return key
    raise SendyError("invalid_idempotency_key", f"`{header}` {problem}", field=header)


def read_stream(field: str, given: Sequence[str]) -> tuple[str, SendyError | None]:
    """Returns a fault, to be raised only if this is no replay: some stored keys are of requests with a bad stream."""
    try:
        names = {stream_name(field, each) for each in given if each.strip()}
    except SendyError as error:
        return DEFAULT_STREAM, invalid(error.message, field=field)
    if len(names) > 1:
        return DEFAULT_STREAM, bad_field(field, "is given more than once. Send it once.")
    return next(iter(names), DEFAULT_STREAM), None


def distinct_recipients(addresses: Iterable[Address]) -> list[Address]:
    """The first spelling of each."""
    first: dict[str, Address] = {}
    for address in addresses:
        first.setdefault(address.key, address)
        if len(first) > MAX_RECIPIENTS:
            raise invalid(
                f"An email may have {MAX_RECIPIENTS} recipients in `to`, `cc` and `bcc`. Split it.", field="to"
            )
    if not first:
        raise bad_field("to", "is required.")
    return list(first.values())


def return_address(envelope_sender: str, sender: Address) -> str:
    """The envelope sender if it is in the verified domain. Any other could aim bounces at a stranger."""
    with suppress(SendyError):
        given = parse_address("MAIL FROM", envelope_sender)
        if f".{given.domain}".endswith(f".{sender.domain}"):
            return given.text
    return sender.text


def tags_as_json(field: str, tags: Sequence[tuple[str, str]]) -> str:
    if not tags:
        return "[]"
    tags = tags[: MAX_TAGS + 1]
    for name, value in tags:
        if not name:
            raise bad_field(field, "has a tag with no name. Give each tag a `name` and a `value`.")
        one_line(f"{field}.name", name, 256, required=True)
        one_line(f"{field}.value", value, 256)
        if ":" in name or "=" in name:
            raise bad_field(field, f"has the name {quoted(name)}. A name cannot hold `:` or `=`.")
    text = json.dumps([{"name": name, "value": value} for name, value in tags], ensure_ascii=False)
    if len(text) > MAX_TAGS_LENGTH:
        raise bad_field(field, f"holds more than {MAX_TAGS_LENGTH} characters in all. Use fewer tags.")
    return text
