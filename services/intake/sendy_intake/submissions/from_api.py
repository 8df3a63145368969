"""Drafts a submission that came by HTTP or gRPC."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sendy.intake.v1.emails_pb2 import SendEmailRequest
from sendy_common import logs
from sendy_common.auth import Caller
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import new_id, one_line
from sendy_common.limits import MAX_BATCH_EMAILS
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.compose import compose
from sendy_intake.submissions.draft import (
    MAX_MESSAGE_ID_LENGTH,
    Draft,
    DraftEmail,
    distinct_recipients,
    read_key,
    tags_as_json,
)
from sendy_intake.submissions.letter import Letter, read_letter


def draft_from_api(caller: Caller, requests: Sequence[SendEmailRequest], *, batch: bool) -> Draft:
    if not caller.idempotency_keys:
        raise SendyError(
            "idempotency_key_required",
            "Every send needs an `Idempotency-Key` header. Use one that names the occasion, like welcome/user-123.",
        )
    key = read_key("Idempotency-Key", caller.idempotency_keys, may_be_quoted=True)
    if not 1 <= len(requests) <= MAX_BATCH_EMAILS:
        raise invalid(f"A batch is an array of 1 to {MAX_BATCH_EMAILS} emails.")
    letters, emails = [], []
    for index, request in enumerate(requests):
        try:
            letters.append(read_letter(request))
            emails.append(_email(letters[-1]))
        except SendyError as error:
            raise invalid(f"emails[{index}]: {error.message}" if batch else error.message) from None
    return Draft(caller.account_id, "api", key, fingerprint.of_letters(letters), emails, logs.request_id.get())


def _email(letter: Letter) -> DraftEmail:
    email_id, sender = new_id(), letter.sender.address
    message_id = f"<{email_id}@{sender.domain}>"
    for name, value in letter.headers:
        if name.lower() == "message-id":
            message_id = one_line(f"headers.{name}", value, MAX_MESSAGE_ID_LENGTH, required=True)
    now = datetime.now(UTC)
    return DraftEmail(
        id=email_id,
        sender=str(letter.sender),
        domain=sender.domain,
        envelope_sender=sender.text,
        recipients=distinct_recipients(each.address for each in (*letter.to, *letter.cc, *letter.bcc)),
        subject=letter.subject,
        message_id=message_id,
        tags_json=tags_as_json("tags", letter.tags),
        content=compose(letter, email_id, message_id, max(letter.scheduled_at or now, now)),
        scheduled_at=letter.scheduled_at,
        expires_at=letter.expires_at,
    )
