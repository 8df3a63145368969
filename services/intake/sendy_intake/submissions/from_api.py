"""Drafts a submission that came by HTTP or gRPC."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy_common.errors import SendyError, bad_batch, invalid
from sendy_common.fields import new_id, one_line
from sendy_common.fields.limits import MAX_BATCH_EMAILS
from sendy_common.fields.streams import DEFAULT_STREAM
from sendy_common.rpc.auth import Caller, domain_refusal
from sendy_common.runtime import logs
from sendy_intake.submissions import fingerprint, placeholders, policy, provider_headers
from sendy_intake.submissions.compose import compose
from sendy_intake.submissions.draft import (
    MAX_MESSAGE_ID_LENGTH,
    Draft,
    DraftEmail,
    Unlinked,
    Unwritten,
    distinct_recipients,
    read_stream,
    required_key,
    return_address,
    tags_as_json,
)
from sendy_intake.submissions.parsed_email import Mailbox, ParsedEmail, parse_email, shown_name
from sendy_intake.templates.tasks import Rendered

_BARE_ID = re.compile(r"(?<![^\s,])[^\s,<>()@]++@[^\s,<>()@]++(?![^\s,])")
_BARE_LINK = re.compile(r"(?<![^\s,])(?:https?://|mailto:)(?:[^\s,<>]|,(?!\s|https?:|mailto:|$))++(?![^\s,])", re.I)


def draft_from_api(caller: Caller, requests: Sequence[SendEmailRequest], *, batch: bool) -> Draft:
    key = required_key(caller)
    if not 1 <= len(requests) <= MAX_BATCH_EMAILS:
        raise invalid(f"A batch is an array of 1 to {MAX_BATCH_EMAILS} emails.")
    parsed_emails, emails, faults = [], [], dict(caller.faults)
    for position, request in enumerate(requests):
        try:
            parsed = parse_email(request)
            stream, fault = read_stream("stream", [request.stream.strip() or parsed.stream])
            email = _email(_as_written(parsed), stream)
        except SendyError as error:
            faults.setdefault(position, invalid(error.message, field=error.field))
            continue
        parsed_emails.append(parsed)
        emails.append(email)
        fault = domain_refusal(caller.domains, [email.domain]) or fault or provider_headers.read(parsed.headers).refusal
        if fault := fault or placeholders.subject_refusal(parsed) or policy.wrong_time(email, parsed):
            faults.setdefault(position, fault)
    refusal = bad_batch(faults) if batch and faults else faults.get(0)
    if refusal and len(emails) < len(requests):
        raise refusal  # no release took this, so it is no replay
    return Draft(
        caller.account_id,
        "api",
        key,
        fingerprint.of_emails(parsed_emails),
        emails,
        logs.request_id.get(),
        earlier_fingerprints=_earlier_fingerprints(parsed_emails, requests),
        refusal=refusal,
        api_key_id=caller.key_id,
        request_bytes=caller.request_bytes,
        is_batch=batch,
    )


def _earlier_fingerprints(parsed_emails: list[ParsedEmail], requests: Sequence[SendEmailRequest]) -> tuple[bytes, ...]:
    """Earlier releases ignored `expires_in`, and the first also `stream` and `inline_content_id`. A retry of what they
    took must still match."""
    earlier: tuple[bytes, ...] = ()
    if any(parsed.expires_in is not None for parsed in parsed_emails):
        parsed_emails = [replace(parsed, expires_in=None) for parsed in parsed_emails]
        earlier = (fingerprint.of_emails(parsed_emails),)
    if not any(each.stream or any(given.inline_content_id for given in each.attachments) for each in requests):
        return earlier
    as_first_read = []
    for parsed, request in zip(parsed_emails, requests, strict=True):
        pairs = zip(parsed.attachments, request.attachments, strict=True)
        files = [file if given.content_id else file._replace(content_id="") for file, given in pairs]
        as_first_read.append(replace(parsed, attachments=files, stream=DEFAULT_STREAM))
    return (*earlier, fingerprint.of_emails(as_first_read))


def _as_written(parsed: ParsedEmail) -> ParsedEmail:
    """Mends what clients write loosely. The fingerprint is of the email as given, so this may change."""
    return replace(
        parsed,
        sender=_readable(parsed.sender),
        to=list(map(_readable, parsed.to)),
        cc=list(map(_readable, parsed.cc)),
        reply_to=list(map(_readable, parsed.reply_to)),
        headers=[
            (name, _with_brackets(name.lower(), value))
            for name, value in parsed.headers
            if value or name.lower() != "date"
        ],
    )


def _readable(mailbox: Mailbox) -> Mailbox:
    return mailbox._replace(name=shown_name(mailbox.name)) if mailbox.name else mailbox


def _with_brackets(header: str, value: str) -> str:
    """RFC 5322 3.6.4. Gmail refuses a bare `Message-ID`, and mail programs do not thread by bare ids.
    Nor do they offer a bare link to unsubscribe (RFC 2369 2)."""
    if header == "list-unsubscribe" and "<" not in value:
        return _BARE_LINK.sub(r"<\g<0>>", value)
    if header == "message-id" and not ("<" in value and ">" in value):
        return f"<{value.strip('<>')}>"
    return _BARE_ID.sub(r"<\g<0>>", value) if header in ("in-reply-to", "references") else value


def _email(parsed: ParsedEmail, stream: str) -> DraftEmail:
    email_id, sender = new_id(), parsed.sender.address
    message_id, envelope_sender = f"<{email_id}@{sender.domain}>", sender.text
    for name, value in parsed.headers:
        if name.lower() == "message-id":
            message_id = one_line(f"headers.{name}", value, MAX_MESSAGE_ID_LENGTH + len("<>"))
        elif name.lower() == "return-path":  # it belongs to the envelope, and only the last server writes it
            envelope_sender = return_address(value.strip("<>"), sender)
            parsed = replace(parsed, headers=[each for each in parsed.headers if each[0] != name])
    recipients = distinct_recipients(each.address for each in (*parsed.to, *parsed.cc, *parsed.bcc))
    now = datetime.now(UTC)
    date = max(parsed.scheduled_at or now, now)

    def compose_from(parts: Rendered) -> bytes:
        return compose(
            replace(parsed, subject=parts.subject, html=parts.html, text=parts.text), email_id, message_id, date
        )

    def compose_with(link: str) -> bytes:
        return compose(placeholders.with_link(parsed, link), email_id, message_id, date)

    unwritten: Unwritten | Unlinked | None = None
    if parsed.template:
        unwritten = Unwritten(parsed.template, parsed.subject, compose_from)
    elif stream != DEFAULT_STREAM and placeholders.asks_for_link(parsed):
        unwritten = Unlinked(compose_with)
    return DraftEmail(
        id=email_id,
        sender=str(parsed.sender),
        domain=sender.domain,
        envelope_sender=envelope_sender,
        recipients=recipients,
        subject=parsed.subject,
        message_id=message_id,
        tags_json=tags_as_json("tags", parsed.tags),
        content=b"" if parsed.template else compose(parsed, email_id, message_id, date),
        scheduled_at=parsed.scheduled_at,
        expires_at=now + timedelta(seconds=parsed.expires_in) if parsed.expires_in else parsed.expires_at,
        to_count=len({each.address.key for each in parsed.to}),
        stream=stream,
        trackable=len(recipients) == 1 and bool(parsed.html or parsed.template),
        unwritten=unwritten,
    )
