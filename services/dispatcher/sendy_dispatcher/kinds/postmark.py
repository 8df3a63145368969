"""Postmark, whose webhooks carry a password and no signature."""

import base64
import hmac
import re
from collections.abc import Mapping

from sendy_dispatcher.kinds.base import MARK_KEY
from sendy_dispatcher.kinds.webhook import UNSUBSCRIBED, Event, WebhookKind, bounce_status, text_at

# Postmark files these under bounces, though the message arrived.
_NOT_BOUNCES = ("AutoResponder", "AddressChange", "ChallengeVerification", "OpenRelayTest", "Subscribe")
_ON_ITS_LIST = re.compile(r"\binactive\b|\bsuppress", re.IGNORECASE)
_STREAM_ID = re.compile(r"[A-Za-z0-9_-]{0,64}")


class Postmark(WebhookKind):
    name = "postmark"
    hosts = r"smtp(-broadcasts)?\.postmarkapp\.com"
    removed_headers = r"x-pm-[^\s:]*"
    max_bytes = 10 * 1024 * 1024

    def __init__(self, webhook_key: str, broadcast_stream: str = "") -> None:
        if not _STREAM_ID.fullmatch(broadcast_stream):
            raise ValueError("needs a `broadcast_stream` that is a stream's ID, of letters, digits and hyphens")
        super().__init__(webhook_key)
        self._broadcast_stream = broadcast_stream

    def _bulk_headers(self) -> dict[str, str]:
        return {"X-PM-Message-Stream": self._broadcast_stream} if self._broadcast_stream else {}

    def _added_headers(self, mark: str) -> dict[str, str]:
        return {
            f"X-PM-Metadata-{MARK_KEY}": mark,
            "X-PM-KeepID": "true",
            "X-PM-TrackLinks": "None",
            "X-PM-TrackOpens": "false",
        }

    def _passes_check(self, headers: Mapping[str, str], body: bytes) -> bool:
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        try:
            password = base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return False
        return scheme.lower() == "basic" and hmac.compare_digest(password, self._webhook_key)

    def read_event(self, record: object) -> Event | None:
        mark, details = text_at(record, "Metadata", MARK_KEY), text_at(record, "Details")
        bounce_type = text_at(record, "Type")
        detail = f"{bounce_type}: {details or text_at(record, 'Description')}"
        match text_at(record, "RecordType"), bounce_type or text_at(record, "SuppressionReason"):
            # A change that a bounce caused is left to the bounce, which has the receiver's words.
            case ("SubscriptionChange", "ManualSuppression") | ("Bounce", "Unsubscribe"):
                return Event(mark, UNSUBSCRIBED)
            case "Delivery", _:
                return Event(mark, "delivered", details)
            case ("SpamComplaint", _) | ("Bounce" | "SubscriptionChange", "SpamComplaint"):
                return Event(mark, "complained", "Reported as spam")
            case "Bounce", "HardBounce" | "BadEmailAddress":
                return Event(mark, bounce_status("", details, called_permanent=True), detail)
            case "Bounce", "Transient":
                return Event(mark, "delayed", detail)
            case "Bounce", "SMTPApiError" | "ManuallyDeactivated":
                # It took the message with a 250 and then refused it. Only the words tell why.
                words = " ".join(text_at(record, name) for name in ("Details", "Description", "Content"))
                listed = bounce_type == "ManuallyDeactivated" or bool(_ON_ITS_LIST.search(words))
                return Event(mark, "bounced" if listed else "soft_bounced", f"Dropped by Postmark: {detail}", listed)
            case "Bounce", _ if bounce_type and bounce_type not in _NOT_BOUNCES:
                return Event(mark, "soft_bounced", detail)
        return None
