"""Drafts a submission that came by SMTP. Only the header block is edited; the rest stays as it came."""

import email.policy
from contextlib import suppress
from email.errors import InvalidHeaderDefect
from email.utils import formatdate
from functools import lru_cache

from sendy.intake.v1.internal_pb2 import MimeSubmission
from sendy_common.addresses import Address, parse_address
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import new_id, quoted, storable
from sendy_common.mail.headers import Field, Head, first_value, read_head, values, without_mbox_line
from sendy_common.mail.transport import make_sendable
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.draft import (
    MAX_MESSAGE_ID_LENGTH,
    MAX_SUBJECT_LENGTH,
    Draft,
    DraftEmail,
    distinct_recipients,
    read_key,
    tags_as_json,
)
from sendy_intake.submissions.letter import Mailbox

MAX_FROM_BYTES = 2000


def draft_from_smtp(submission: MimeSubmission) -> Draft:
    content = without_mbox_line(submission.content)
    head = _checked_head(content)
    keys = [value.decode("latin-1") for value in values(head.fields, "sendy-idempotency-key")]
    key = read_key("Sendy-Idempotency-Key", keys, may_be_quoted=False) if keys else ""
    recipients = distinct_recipients(parse_address("RCPT TO", each) for each in submission.recipients)
    sender = _sender(head.fields)
    email_id = new_id()
    message_id = _text(first_value(head.fields, "message-id")) or f"<{email_id}@{sender.address.domain}>"
    draft = DraftEmail(
        id=email_id,
        sender=str(sender),
        domain=sender.address.domain,
        envelope_sender=_return_address(submission.envelope_sender, sender.address),
        recipients=recipients,
        subject=storable(_decoded(first_value(head.fields, "subject")), MAX_SUBJECT_LENGTH),
        message_id=storable(message_id, MAX_MESSAGE_ID_LENGTH),
        tags_json=tags_as_json("Sendy-Tag", [_tag(value) for value in values(head.fields, "sendy-tag")]),
        content=make_sendable(_edited(content, head, message_id)),
    )
    # Without a key nothing is ever compared, so the work is spared.
    mark = fingerprint.of_mime(submission.envelope_sender.lower(), recipients, content) if key else b""
    return Draft(submission.account_id, "smtp" if key else "none", key, mark, [draft], submission.request_id)


def _checked_head(content: bytes) -> Head:
    head = read_head(content)
    if not head.well_formed:
        line = content[head.body_start : head.body_start + 200].splitlines()[0]
        raise invalid(f"This line is not a header: {quoted(_text(line))}. Put a blank line before the body.")
    block = content[: head.body_start]
    if b"\0" in block or block.count(b"\r") != block.count(b"\r\n"):
        raise invalid("A header holds a NUL or a bare carriage return. Remove it.")
    return head


def _edited(content: bytes, head: Head, message_id: str) -> bytes:
    kept = [
        field
        for field in head.fields
        if field.name != "bcc"
        and not field.name.startswith("sendy-")
        and (field.name not in ("date", "message-id") or field.value)
    ]
    names = {field.name for field in kept}
    added = "" if "date" in names else f"Date: {formatdate(usegmt=True)}\r\n"
    added += "" if "message-id" in names else f"Message-ID: {message_id}\r\n"
    lines = (field.raw if field.raw.endswith(b"\n") else field.raw + b"\r\n" for field in kept)
    return b"".join([*lines, added.encode(), b"\r\n", memoryview(content)[head.body_start :]])


def _sender(fields: list[Field]) -> Mailbox:
    given = values(fields, "from")
    if len(given) != 1 or len(given[0]) > MAX_FROM_BYTES:
        raise invalid(f"The message needs exactly one `From` header, of up to {MAX_FROM_BYTES} bytes.")
    return _parse_sender(_text(given[0]))


@lru_cache(maxsize=2000)
def _parse_sender(value: str) -> Mailbox:
    """Strict, because the domain read here must be the one that the recipient's mail reader shows."""
    try:
        header = email.policy.default.header_factory("From", value)
        [address] = header.addresses
        doubts = [defect for defect in header.defects if isinstance(defect, InvalidHeaderDefect)]
        # Harmless, and common from libraries that put a long name in several encoded words.
        if any("encoded word" not in str(doubt) for doubt in doubts) or "=?" in address.addr_spec:
            raise ValueError
        name, addr_spec = address.display_name, address.addr_spec
    except Exception:  # the parser raises all manner of errors on bad input
        raise invalid(f"`From` must be one address, like Ada <ada@example.com>, not {quoted(value)}.") from None
    if addr_spec.rpartition("@")[2] not in value:  # it was hidden in an encoded word
        raise invalid(f"`From` must show its address unencoded, not as {quoted(value)}.")
    return Mailbox(storable(name), parse_address("From", addr_spec))


def _return_address(envelope_sender: str, sender: Address) -> str:
    """The envelope sender if it is in the verified domain. Any other could aim bounces at a stranger."""
    with suppress(SendyError):
        given = parse_address("MAIL FROM", envelope_sender)
        if f".{given.domain}".endswith(f".{sender.domain}"):
            return given.text
    return sender.text


def _tag(value: bytes) -> tuple[str, str]:
    name, equals, text = _decoded(value).partition("=")
    if not equals:
        raise invalid(f"`Sendy-Tag` must be written as name=value, not {quoted(name)}.")
    return name.strip(), text.strip()


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _decoded(value: bytes) -> str:
    text = _text(value[: 2 * MAX_SUBJECT_LENGTH])
    if "=?" in text:
        with suppress(Exception):  # as above
            text = str(email.policy.default.header_factory("Subject", text))
    return text.encode(errors="replace").decode()
