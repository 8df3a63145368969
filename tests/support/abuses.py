"""What one account can do within every limit that costs the most. At a `scale` of 1 each is at full size."""

import json
import uuid
from dataclasses import dataclass, field

from tests.support.account import tomorrow

MB = 1_000_000
HANG = "hang"


def relay_reply(recipient):
    """How a relay treats these recipients at RCPT: a reply, HANG, or None if it takes them."""
    if recipient.startswith("hang-"):
        return HANG
    if recipient.startswith("limited-"):
        return "450 4.2.1 Over the rate limit for this mailbox"
    if recipient.endswith("@throttle.example.org"):
        return f"450 <{recipient}>: Greylisted"
    return None


@dataclass
class Request:
    """Encoded ahead, so that sending it costs the sender little."""

    recipients: list
    content: bytes = field(repr=False)
    by_smtp: bool = False

    def send(self, account, key=None):
        """Returns the HTTP status or the SMTP code."""
        if self.by_smtp:
            return account.submit(self.content, self.recipients)[0]
        headers = {"Idempotency-Key": key or uuid.uuid4().hex}
        return account.api.post("/emails/batch", content=self.content, headers=headers).status_code


def _some(count, scale):
    return max(1, round(count * scale))


def _addresses(count, label="many", domain="example.org"):
    unique = uuid.uuid4().hex[:8]
    return [f"{label}-{unique}-{n}@{domain}" for n in range(count)]


def _batch(account, recipients, each=100, **fields):
    emails = [account.email(to=recipients[at : at + each], **fields) for at in range(0, len(recipients), each)]
    return Request(recipients, json.dumps(emails, ensure_ascii=False, separators=(",", ":")).encode())


def _tags(count, value):
    return [{"name": str(n), "value": value} for n in range(count)]


def _multipart(account, body):
    message = account.message('Content-Type: multipart/mixed; boundary="B"', key=uuid.uuid4().hex, body=body)
    return Request(_addresses(1), message, by_smtp=True)


def full_batch(account, scale):
    return _batch(account, _addresses(_some(10_000, scale)))


def hanging_recipients(account, scale):
    return _batch(account, _addresses(_some(300, scale), "hang"))


def rate_limited_mailboxes(account, scale):
    return _batch(account, _addresses(_some(300, scale), "limited"))


def greylisted_recipients(account, scale):
    return _batch(account, _addresses(_some(300, scale), domain="throttle.example.org"))


def runs_of_spaces(account, scale):
    line = "a  " * 24 + "a\r\n"
    message = account.message(body=line * _some(38 * MB / len(line), scale))
    return Request(_addresses(1), message, by_smtp=True)


def report_in_columns(account, scale):
    line = "2026-01-01    order    12    34.50    paid    EUR    web    ok\n"
    return _batch(account, _addresses(1), text=line * _some(30 * MB / len(line), scale))


def bare_line_feeds(account, scale):
    return _multipart(account, "--B\r\n\r\nHello\r\n--B--\r\n" + "\n" * _some(20 * MB, scale) + "\r\n")


def cc_lines(account, scale):
    lines = ["Cc: a@b.example"] * _some(200_000 / 17, scale)
    return Request(_addresses(50), account.message(*lines), by_smtp=True)


def part_headers(account, scale):
    part = "--B\r\n" + "X: y\r\n" * (MB // 10 // 6) + "\r\nHello\r\n"
    return _multipart(account, part * _some(100, scale) + "--B--\r\n")


def idn_reply_addresses(account, scale):
    reply_to = [f"a@münchen-{n}.example" for n in range(900)]
    return _batch(account, _addresses(_some(10, scale)), each=1, reply_to=reply_to)


def many_tags(account, scale):
    return _batch(account, _addresses(_some(10_000, scale)), tags=_tags(250, "v"))


def huge_reply(account, scale):
    return _batch(account, _addresses(_some(10_000, scale)), subject="long " * 800, tags=_tags(26, "v" * 250))


def heavy_events(account, scale):
    """A tenth of the 10,000, since the reply to all at once would be too large."""
    return _batch(account, _addresses(_some(1000, scale)), tags=_tags(28, "請" * 250), scheduled_at=tomorrow())


TROUBLED_RECIPIENTS = (hanging_recipients, rate_limited_mailboxes, greylisted_recipients)
COSTLY_REQUESTS = (
    runs_of_spaces,
    report_in_columns,
    bare_line_feeds,
    cc_lines,
    part_headers,
    idn_reply_addresses,
    many_tags,
)
