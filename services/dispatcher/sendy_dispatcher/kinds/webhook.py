"""What a kind of provider needs if it reports by webhook."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from sendy_common.fields import storable
from sendy_common.mail.hardness import is_hard
from sendy_dispatcher.kinds.base import Kind

MAX_TEXT_CHARACTERS = 4000
# In place of a delivery status: the recipient used the provider's own unsubscribe link.
UNSUBSCRIBED = "unsubscribed"


class Event(NamedTuple):
    mark: str
    delivery_status: str  # `unknown` proves only that the provider took the message
    detail: str = ""
    from_shared_list: bool = False


class WebhookKind(Kind, ABC):
    keeps_return_address = False

    def __init__(self, webhook_key: str) -> None:
        self._webhook_key = webhook_key.encode()

    def is_genuine(self, headers: Mapping[str, str], body: bytes) -> bool:
        """With no key, nothing is. Header names are in lower case."""
        return bool(self._webhook_key) and self._passes_check(headers, body)

    @abstractmethod
    def _passes_check(self, headers: Mapping[str, str], body: bytes) -> bool: ...

    @abstractmethod
    def read_event(self, record: object) -> Event | None:
        """Takes one JSON value of any shape. None for an event that changes nothing, such as an open."""

    def read_message(self, record: object) -> tuple[str, str]:
        """The event's Message-ID and recipient, for a provider that leaves the mark out of late bounces."""
        return "", ""


def read_json(body: bytes) -> object:
    """None if it is not JSON. A reply that a provider quotes can hold any bytes."""
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def text_at(record: object, *path: str) -> str:
    """The text or number at a path of member names, or else nothing."""
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    return storable(str(record), MAX_TEXT_CHARACTERS) if isinstance(record, str | int) else ""


def bounce_status(status: str, diagnostic: str, *, called_permanent: bool) -> str:
    return "bounced" if is_hard(status, diagnostic, called_permanent=called_permanent) else "soft_bounced"
