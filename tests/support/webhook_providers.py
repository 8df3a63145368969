"""SendGrid, Mailgun and Postmark as their documentation describes them. They share no code with Sendy.

Each takes mail by SMTP, reads its own headers from it, and writes the posts that it would send about it.
"""

import base64
import hmac
import json
import secrets
import time
from typing import ClassVar, NamedTuple
from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.provider import Provider

UNKNOWN_USER = "550 5.1.1 The email account that you tried to reach does not exist"
FULL = "552 5.2.2 Mailbox full"
GREYLISTED = "451 4.7.1 Greylisted"


class Post(NamedTuple):
    body: bytes
    headers: dict

    @classmethod
    def of(cls, body, headers=None):
        return cls(body, {"content-type": "application/json", **(headers or {})})


class WebhookProvider(Provider):
    def __init__(self):
        super().__init__()
        self.webhook_key = secrets.token_hex(16)

    @property
    def sendy_url(self):
        return f"{self.url}?name=our-{self.kind}&kind={self.kind}&webhook_key={quote(self.webhook_key, safe='')}"

    def tell(self, what, received):
        return self.signed(self.event(what, received.recipient, self.metadata(received.message)))


class SendGrid(WebhookProvider):
    kind = "sendgrid"
    EVENTS: ClassVar = {
        "delivery": {"event": "delivered", "response": "250 OK"},
        "delay": {"event": "deferred", "response": GREYLISTED, "attempt": "1"},
        "soft bounce": {"event": "bounce", "type": "blocked", "status": "5.7.1", "reason": "554 5.7.1 Listed"},
        "hard bounce": {"event": "bounce", "type": "bounce", "status": "5.1.1", "reason": UNKNOWN_USER},
        "full mailbox called permanent": {"event": "bounce", "type": "bounce", "status": "5.2.2", "reason": FULL},
        "complaint": {"event": "spamreport"},
        "drop by its list": {"event": "dropped", "reason": "Bounced Address"},
        "other drop": {"event": "dropped", "reason": "Spam Content"},
        "unsubscribe": {"event": "group_unsubscribe", "asm_group_id": 1},
        "open": {"event": "open"},
    }

    def __init__(self):
        super().__init__()
        self._private_key = ec.generate_private_key(ec.SECP256R1())
        public_key = self._private_key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.webhook_key = base64.b64encode(public_key).decode()

    def metadata(self, message):
        return json.loads(message["X-SMTPAPI"])["unique_args"]

    def event(self, what, recipient, metadata):
        common = {"email": recipient, "timestamp": int(time.time()), "sg_event_id": secrets.token_urlsafe()}
        return [common | metadata | self.EVENTS[what]]

    def late_bounce(self, recipient, message_id):
        return self.signed(self.event("hard bounce", recipient, {"smtp-id": message_id}))

    def signed(self, events):
        body, timestamp = json.dumps(events).encode() + b"\r\n", str(int(time.time()))
        signature = self._private_key.sign(timestamp.encode() + body, ec.ECDSA(SHA256()))
        headers = {
            "x-twilio-email-event-webhook-signature": base64.b64encode(signature).decode(),
            "x-twilio-email-event-webhook-timestamp": timestamp,
        }
        return Post.of(body, headers)


def _failed(severity, reason, code, message):
    status = {"code": code, "message": message, "description": ""}
    return {"event": "failed", "severity": severity, "reason": reason, "delivery-status": status}


class Mailgun(WebhookProvider):
    kind = "mailgun"
    EVENTS: ClassVar = {
        "delivery": {"event": "delivered", "delivery-status": {"code": 250, "message": "OK"}},
        "delay": _failed("temporary", "generic", 451, GREYLISTED),
        "soft bounce": _failed("permanent", "generic", 554, "5.7.1 Listed"),
        "hard bounce": _failed("permanent", "bounce", 550, UNKNOWN_USER),
        "full mailbox called permanent": _failed("permanent", "bounce", 552, FULL),
        "complaint": {"event": "complained"},
        "drop by its list": _failed("permanent", "suppress-bounce", 605, "Not delivering to a bounced address"),
        "other drop": {"event": "rejected", "reject": {"reason": "Sandbox subdomains are for tests"}},
        "unsubscribe": {"event": "unsubscribed"},
        "open": {"event": "opened"},
    }

    def metadata(self, message):
        return json.loads(message["X-Mailgun-Variables"])

    def event(self, what, recipient, metadata):
        common = {"recipient": recipient, "timestamp": time.time(), "id": secrets.token_urlsafe()}
        return common | {"user-variables": metadata} | self.EVENTS[what]

    def late_bounce(self, recipient, message_id):
        message = {"headers": {"message-id": message_id.strip("<>")}}
        return self.signed(self.event("hard bounce", recipient, {}) | {"message": message})

    def signed(self, event, age_seconds=0):
        timestamp, token = str(int(time.time() - age_seconds)), secrets.token_hex(25)
        digest = hmac.digest(self.webhook_key.encode(), (timestamp + token).encode(), "sha256")
        signature = {"timestamp": timestamp, "token": token, "signature": digest.hex()}
        return Post.of(json.dumps({"signature": signature, "event-data": event}).encode())


def _bounce(bounce_type, details):
    return {"RecordType": "Bounce", "ID": 42, "Type": bounce_type, "Details": details}


class Postmark(WebhookProvider):
    kind = "postmark"
    EVENTS: ClassVar = {
        "delivery": {"RecordType": "Delivery", "Details": "smtp;250 OK"},
        "delay": _bounce("Transient", GREYLISTED),
        "soft bounce": _bounce("SoftBounce", f"smtp;{FULL}"),
        "hard bounce": _bounce("HardBounce", f"smtp;{UNKNOWN_USER}"),
        "full mailbox called permanent": _bounce("HardBounce", f"smtp;{FULL}"),
        "complaint": {"RecordType": "SpamComplaint", "ID": 43, "Type": "SpamComplaint"},
        "drop by its list": _bounce("SMTPApiError", "You tried to send to a recipient that is marked as inactive."),
        "other drop": _bounce("SMTPApiError", "The 'From' address is not a Sender Signature on your account."),
        "unsubscribe": {
            "RecordType": "SubscriptionChange",
            "Origin": "Recipient",
            "SuppressSending": True,
            "SuppressionReason": "ManualSuppression",
        },
        "open": {"RecordType": "Open"},
    }

    def metadata(self, message):
        prefix = "X-PM-Metadata-"
        return {name.removeprefix(prefix): str(value) for name, value in message.items() if name.startswith(prefix)}

    def event(self, what, recipient, metadata):
        address_field = "Recipient" if what in ("delivery", "open", "unsubscribe") else "Email"
        return {address_field: recipient, "MessageID": secrets.token_hex(), "Metadata": metadata} | self.EVENTS[what]

    def signed(self, event):
        credentials = base64.b64encode(f"postmark:{self.webhook_key}".encode()).decode()
        return Post.of(json.dumps(event).encode(), {"authorization": f"Basic {credentials}"})


FAKES = (SendGrid, Mailgun, Postmark)
