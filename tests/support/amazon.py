"""SES v2 and SNS, faked on loopback."""

import base64
import json
import threading
import time
import uuid
from collections import defaultdict, deque
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

TOPIC = "arn:aws:sns:eu-west-1:123456789012:sendy"
CERTIFICATE_PATH = "/SimpleNotificationService-1.pem"


class Amazon(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.identities = {}  # by domain: the DKIM attributes given
        self.unverified = set()
        self.failed = set()  # domains whose key SES has stopped looking for
        self.other_calls = []  # than sends: the time, the method and the domain
        self.sends = defaultdict(list)  # by recipient: every request, refused or not, with its time
        self.scripts = defaultdict(deque)  # by recipient: functions that run first, and may give a refusal
        self.fetched = []
        self._key = rsa.generate_private_key(65537, 2048)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()

    def certificate(self):
        name, now = x509.Name.from_rfc4514_string("CN=sns.amazonaws.com"), datetime.now(UTC)
        builder = x509.CertificateBuilder(name, name, self._key.public_key(), 1, now, now)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def signed_post(self, message, version="1", **fields):
        post = {"Message": message, "MessageId": str(uuid.uuid4()), "Timestamp": "2026-01-01T00:00:00.000Z"}
        post |= {"TopicArn": TOPIC, "Type": "Notification", **fields}
        text = "".join(f"{name}\n{value}\n" for name, value in sorted(post.items()))
        signature = self._key.sign(
            text.encode(), padding.PKCS1v15(), hashes.SHA1() if version == "1" else hashes.SHA256()
        )
        return post | {
            "SignatureVersion": version,
            "Signature": base64.b64encode(signature).decode(),
            "SigningCertURL": f"https://sns.eu-west-1.amazonaws.com{CERTIFICATE_PATH}",
        }

    def answer(self, method, path, body):
        """A status, with a body or an error's name and message."""
        if path == "/v2/email/outbound-emails":
            [recipient] = body["Destination"]["ToAddresses"]
            content = base64.b64decode(body["Content"]["Raw"]["Data"])
            self.sends[recipient].append(body | {"content": content, "time": time.monotonic()})
            if self.scripts[recipient] and (refusal := self.scripts[recipient].popleft()(body)):
                return refusal
            head = content.partition(b"\r\n\r\n")[0].lower()
            if head.count(b"\ndkim-signature:") > 1:
                return 400, "BadRequestException", "Duplicate header 'DKIM-Signature'."
            verified = self.identities.keys() - self.unverified - self.failed
            if b"\nreturn-path:" in head or not any(f"@{domain}".encode() in content for domain in verified):
                return 400, "MessageRejected", "Email address is not verified."
            return 200, {"MessageId": f"ses-{uuid.uuid4()}"}
        if path == "/v2/email/account":
            quota = {"Max24HourSend": 200, "MaxSendRate": 1, "SentLast24Hours": 3}
            return 200, {"SendingEnabled": True, "ProductionAccessEnabled": False, "SendQuota": quota}
        domain = body.get("EmailIdentity") or path.split("/")[4]
        self.other_calls.append((time.monotonic(), method, domain))
        if method == "POST":
            if domain in self.identities:
                return 400, "AlreadyExistsException", "It exists."
            self.identities[domain] = body["DkimSigningAttributes"]
            return 200, {}
        if domain not in self.identities:
            return 404, "NotFoundException", "It does not exist."
        if method == "PUT":
            self.identities[domain] = body["SigningAttributes"]
            self.failed.discard(domain)
        status = "FAILED" if domain in self.failed else "PENDING" if domain in self.unverified else "SUCCESS"
        return 200, {"DkimAttributes": {"Status": status, "Tokens": [self.identities[domain]["DomainSigningSelector"]]}}


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        if not self.path.startswith("/v2/"):
            self.server.fetched.append(self.path)
            known = self.path == CERTIFICATE_PATH or self.path.startswith("/?Action=ConfirmSubscription")
            self.reply(200 if known else 404, self.server.certificate())
            return
        assert "/eu-west-1/ses/aws4_request" in self.headers["Authorization"]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, *rest = self.server.answer(self.command, self.path, body)
        if status == 200:
            self.reply(200, json.dumps(rest[0]).encode())
        else:
            self.reply(status, json.dumps({"message": rest[1]}).encode(), rest[0])

    do_GET = do_POST = do_PUT = handle_any

    def reply(self, status, body, error_name=""):
        self.send_response(status)
        self.send_header("x-amzn-ErrorType", error_name)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
