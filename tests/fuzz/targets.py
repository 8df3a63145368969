"""The parsers that we wrote, each with what must hold for any input, and seeds to start from."""

from contextlib import suppress

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.errors import SendyError
from sendy_common.mail.headers import read_head
from sendy_common.mail.transport import can_travel, make_sendable
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.json_body.syntax import OutOfSteps
from sendy_dispatcher.feedback.reports import read_report
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.from_api import draft_from_api
from sendy_intake.submissions.from_smtp import draft_from_smtp
from tests.support.json_bodies import BATCH, UPDATE_ACCOUNT, read
from tests.support.reports import bounce_mail, complaint_mail


def headers(data):
    with suppress(SendyError):
        [email] = draft_from_smtp(MimeSubmission(recipients=["a@example.org"], content=data)).emails
        names = [field.name for field in read_head(email.content).find()]
        assert can_travel(email.content, eight_bit=True)
        assert can_travel(make_sendable(email.content, eight_bit=False), eight_bit=True)
        assert names.count("from") == 1 and "date" in names and "message-id" in names
        assert not any(name == "bcc" or name.startswith("sendy-") for name in names)
        assert b"\0" not in f"{email.sender}{email.subject}{email.message_id}".encode()


def fingerprints(data):
    with suppress(SendyError):
        assert len(fingerprint.of_mime("", [], data)) == 65


def reports(data):
    if report := read_report(data):
        report.detail.encode()


def requests(data):
    with suppress(SendyError, OutOfSteps):
        read(data, UPDATE_ACCOUNT)
    try:
        batch, faults = read(data, BATCH)
        assert all(position < len(batch.emails) for position in faults)
        for email in draft_from_api(Caller("account", ("key",)), batch.emails, batch=True).emails:
            assert can_travel(email.content, eight_bit=True)
    except SendyError as error:
        assert len(error.message) < 600
    except OutOfSteps:
        pass


JSON_SEEDS = [
    b'[{"from": "=?utf-8?q?A?= <a@example.com>", "to": ["b@example.org", null], "replyTo": "\\u00e9 <c@example.org>", '
    b'"text": "\\ud83d\\ude00\\n", "headers": {"Message-ID": "a@b", "References": "a@b c@d", "X-A": null}, '
    b'"tags": [{"name": "a", "value": "b"}], "scheduled_at": "2030-01-31T09:00:00.5+01:00", "template": null}]',
    b'{"from": "a@example.com", "bcc": "b@example.org", "html": "a", "expires_at": {"seconds": "1900000000"}, '
    b'"attachments": [{"content": "data:image/png;base64,YQ==", "inline_content_id": "a"}, {"content": [0, 255]}, '
    b'{"content": {"type": "Buffer", "data": [1]}, "filename": "a.ics"}, {"content": "-_8\\r\\n"}]}',
    b'{"name": "a", "paused": "true", "rate_limit": 5.0, "providers": ["a"]}',
]
SEEDS = [
    bounce_mail("a@example.org", "5.1.1", "550 5.1.1 <a@example.org>: Recipient address rejected: User unknown"),
    complaint_mail(b"X-Sendy-Job: 0-0\r\n\r\nHi\r\n"),
    b"From: =?utf-8?q?A?= <a@example.com>\nBcc: b@example.org\nSendy-Tag: a=b\nSubject: =?utf-8?b?w6k=?=\n"
    b'Sendy-Idempotency-Key: k\nContent-Type: multipart/related; start="<i>"; boundary=b\n\n--b\n'
    b"Content-Transfer-Encoding: quoted-printable\n\ncid:i=\n\xc3\xa9\n--b\nContent-ID: <i>\n"
    b"Content-Transfer-Encoding: base64\n\n" + b"A" * 1000 + b"\n--b--\n",
]

SEEDS_OF = {headers: SEEDS, fingerprints: SEEDS, reports: SEEDS, requests: JSON_SEEDS}
