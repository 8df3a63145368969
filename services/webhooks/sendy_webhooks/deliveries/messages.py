"""What is posted: the body, and the headers that Standard Webhooks defines."""

import base64
import json
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime

from google.protobuf.json_format import MessageToDict
from standardwebhooks.webhooks import Webhook

from sendy_common.events.topics import Event

TEST_TYPE = "webhook.test"  # has the shape of an account event, and is never on Kafka


def new_secret(random: bytes = b"") -> str:
    return "whsec_" + base64.b64encode(random or secrets.token_bytes(32)).decode()


def body(event: Event) -> bytes:
    data = MessageToDict(event, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    return json.dumps({"type": event.type, "timestamp": event.time.ToJsonString(), "data": data}).encode()


def headers(event_id: str, content: bytes, signing_secrets: Iterable[str]) -> dict[str, str]:
    now = datetime.now(UTC)
    signatures = (Webhook(secret).sign(event_id, now, content.decode()) for secret in signing_secrets)
    return {
        "content-type": "application/json",
        "user-agent": "Sendy",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
