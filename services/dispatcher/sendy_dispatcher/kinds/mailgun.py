"""Mailgun, with its signed webhooks."""

import hmac
import json
import re
import time
from collections.abc import Mapping

from cachetools import FIFOCache

from sendy_common.mail.headers import field_pattern, read_head
from sendy_dispatcher.kinds.base import MARK_KEY
from sendy_dispatcher.kinds.webhook import UNSUBSCRIBED, Event, WebhookKind, bounce_status, read_json, text_at

MAX_AGE_SECONDS = 24 * 3600  # Mailgun tries again for about eight hours
REMEMBERED_SIGNATURES = 100_000

# Mailgun unwraps this type and sends the message inside, whose sender and headers nobody has checked.
_CONTAINER = re.compile(rb"/\s*mailgun-variables", re.IGNORECASE)
_TIMESTAMP = re.compile(r"[0-9]{10}")


class Mailgun(WebhookKind):
    name = "mailgun"
    hosts = r"smtp\.(eu\.)?mailgun\.org"
    removed_headers = r"x-mailgun-[^\s:]*"
    account_trouble = re.compile(r"is not allowed to send|activate your mailgun account|on probation", re.I)

    def __init__(self, webhook_key: str) -> None:
        super().__init__(webhook_key)
        self._told_under: FIFOCache[bytes, int] = FIFOCache(REMEMBERED_SIGNATURES)

    def _added_headers(self, mark: str) -> dict[str, str]:
        return {
            "X-Mailgun-Variables": json.dumps({MARK_KEY: mark}),
            "X-Mailgun-Track": "no",
            "X-Mailgun-Track-Clicks": "no",
            "X-Mailgun-Track-Opens": "no",
        }

    def clean(self, content: bytes) -> bytes:
        content = super().clean(content)
        head = read_head(content, len(content)).block
        defused = field_pattern("content-type").sub(lambda field: _CONTAINER.sub(b"/mixed", field[0]), head)
        return content if defused == head else defused + content[len(head) :]

    def _passes_check(self, headers: Mapping[str, str], body: bytes) -> bool:
        post = read_json(body)
        timestamp, token, given = (text_at(post, "signature", name) for name in ("timestamp", "token", "signature"))
        expected = hmac.digest(self._webhook_key, (timestamp + token).encode(), "sha256")
        if not hmac.compare_digest(expected.hex().encode(), given.encode()):
            return False
        if not _TIMESTAMP.fullmatch(timestamp) or abs(time.time() - int(timestamp)) > MAX_AGE_SECONDS:
            return False
        # The signature does not cover the event, so it is good only for the event that it first came with.
        told = hash((self.read_event(post), self.read_message(post)))
        return self._told_under.setdefault(expected, told) == told

    def read_message(self, record: object) -> tuple[str, str]:
        message_id = text_at(record, "event-data", "message", "headers", "message-id")
        return message_id, text_at(record, "event-data", "recipient")

    def read_event(self, record: object) -> Event | None:
        def field(*path: str) -> str:
            return text_at(record, "event-data", *path)

        mark, reason = field("user-variables", MARK_KEY), field("reason")
        code, enhanced_code = field("delivery-status", "code"), field("delivery-status", "enhanced-code")
        words = field("delivery-status", "message") or field("delivery-status", "description")
        said = words if words.startswith(code) else f"{code} {words}".strip()
        match field("event"):
            case "accepted":
                return Event(mark, "unknown")
            case "delivered":
                return Event(mark, "delivered", said)
            case "failed" if field("severity") == "temporary":
                return Event(mark, "delayed", said)
            case "failed" if reason.startswith("suppress-"):
                return Event(mark, "bounced", f"Dropped by Mailgun ({reason}): {said}", from_shared_list=True)
            case "failed" if reason in ("old", "espblock"):
                return Event(mark, "soft_bounced", f"Dropped by Mailgun ({reason}): {said}")
            case "failed":
                permanent = reason == "bounce" and field("severity") == "permanent"
                return Event(mark, bounce_status(enhanced_code, said, called_permanent=permanent), said or reason)
            case "rejected":
                return Event(mark, "soft_bounced", f"Dropped by Mailgun: {field('reject', 'reason')}")
            case "unsubscribed":
                return Event(mark, UNSUBSCRIBED)
            case "complained":
                return Event(mark, "complained", "Reported as spam")
        return None
