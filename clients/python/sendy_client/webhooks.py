"""Checks that a post came from Sendy (Standard Webhooks 1.0)."""

import base64
import hmac
import json
import time
from collections.abc import Iterable
from typing import Protocol, cast

from sendy_client.models import WebhookEvent

TOLERANCE_SECONDS = 300


class WebhookError(Exception):
    """The post is not shown to be Sendy's. Answer it with 401."""


class Headers(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


def verify_webhook(body: bytes | str, headers: Headers, secret: str) -> WebhookEvent:
    """Takes the body exactly as it came, before any parsing. Returns the event."""
    key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    if not key:
        raise ValueError("The webhook's secret is empty.")
    given = {name.lower(): value for name, value in headers.items()}
    event_id, sent_at, signatures = (given.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not (event_id and sent_at.isdecimal() and signatures):
        raise WebhookError("The post lacks webhook-id, webhook-timestamp or webhook-signature.")
    if abs(time.time() - float(sent_at)) > TOLERANCE_SECONDS:
        raise WebhookError("The post's time is over five minutes from this machine's.")
    content = body.encode() if isinstance(body, str) else body
    signed = f"{event_id}.{sent_at}.".encode(errors="replace") + content
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    if not any(hmac.compare_digest(expected, each) for each in signatures.encode(errors="replace").split()):
        raise WebhookError("No signature matches. Check the secret, and pass the body as it came.")
    return cast(WebhookEvent, json.loads(content))
