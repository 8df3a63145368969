"""Postmark, whose webhooks carry a password and no signature."""

import base64
import hmac
import re
from collections.abc import Mapping

from sendy_dispatcher.kinds.base import MARK_KEY
from sendy_dispatcher.kinds.webhook import Event, WebhookKind, bounce_status, text_at

# Postmark files these under bounces, though the message arrived.
_NOT_BOUNCES = ("AutoResponder", "AddressChange", "ChallengeVerification", "OpenRelayTest", "Subscribe", "Unsubscribe")
_ON_ITS_LIST = re.compile(r"\binactive\b|\bsuppress", re.IGNORECASE)


class Postmark(WebhookKind):
    name = "postmark"
    removed_headers = r"x-pm-[^\s:]*"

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
        match text_at(record, "RecordType"), bounce_type:
            case "Delivery", _:
                return Event(mark, "delivered", details)
            case ("SpamComplaint", _) | ("Bounce", "SpamComplaint"):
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
