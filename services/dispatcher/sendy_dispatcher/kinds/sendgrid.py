"""SendGrid, with its signed Event Webhook."""

import base64
import json
import re
from collections.abc import Mapping

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from sendy_dispatcher.kinds.base import MARK_KEY
from sendy_dispatcher.kinds.webhook import UNSUBSCRIBED, Event, WebhookKind, bounce_status, text_at

_FILTERS_OFF = {
    name: {"settings": {"enable": 0}}
    for name in ("clicktrack", "opentrack", "subscriptiontrack", "ganalytics", "footer")
}
_ON_ITS_LISTS = ("bounced address", "spam reporting address", "unsubscribed address")


class SendGrid(WebhookKind):
    name = "sendgrid"
    hosts = r"smtp\.(eu\.)?sendgrid\.net"
    removed_headers = r"x-smtpapi|x-sg-[^\s:]*"
    account_trouble = re.compile(r"maximum credits exceeded|authorization grant|unauthenticated senders", re.I)

    def __init__(self, webhook_key: str) -> None:
        super().__init__(webhook_key)
        self._public_key = _load_key(webhook_key) if webhook_key else None

    def _added_headers(self, mark: str) -> dict[str, str]:
        return {"X-SMTPAPI": json.dumps({"unique_args": {MARK_KEY: mark}, "filters": _FILTERS_OFF})}

    def _passes_check(self, headers: Mapping[str, str], body: bytes) -> bool:
        # Its age does not matter: the body is signed, so an old post can only repeat itself.
        assert self._public_key
        signed = headers.get("x-twilio-email-event-webhook-timestamp", "").encode() + body
        try:
            signature = base64.b64decode(headers.get("x-twilio-email-event-webhook-signature", ""))
            self._public_key.verify(signature, signed, ec.ECDSA(SHA256()))
        except (InvalidSignature, ValueError):
            return False
        return True

    def read_message(self, record: object) -> tuple[str, str]:
        return text_at(record, "smtp-id"), text_at(record, "email")

    def read_event(self, record: object) -> Event | None:
        mark, status = text_at(record, MARK_KEY), text_at(record, "status")
        said = text_at(record, "reason") or text_at(record, "response")
        match text_at(record, "event"):
            case "processed":
                return Event(mark, "unknown")
            case "delivered":
                return Event(mark, "delivered", said)
            case "deferred":
                return Event(mark, "delayed", said)
            case "bounce" if text_at(record, "type") in ("bounce", ""):
                permanent = text_at(record, "type") == "bounce"
                return Event(mark, bounce_status(status, said, called_permanent=permanent), said or status)
            case "bounce":  # blocked or expired
                return Event(mark, "soft_bounced", said or status)
            case "dropped":
                listed = said.lower() in _ON_ITS_LISTS
                return Event(mark, "bounced" if listed else "soft_bounced", f"Dropped by SendGrid: {said}", listed)
            case "unsubscribe" | "group_unsubscribe":
                return Event(mark, UNSUBSCRIBED)
            case "spamreport":
                return Event(mark, "complained", "Reported as spam")
        return None


def _load_key(text: str) -> ec.EllipticCurvePublicKey:
    try:
        key = load_der_public_key(base64.b64decode(text))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("has a `webhook_key` that is not the verification key of SendGrid's Signed Event Webhook")
    return key
