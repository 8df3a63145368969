"""Drafts a resend: an ended job's stored message, as a new email to that job's recipient."""

from datetime import UTC, datetime
from email.utils import format_datetime

from sendy_common.fields import new_id
from sendy_common.fields.addresses import Address
from sendy_common.mail.headers import read_head
from sendy_intake.jobs.lifecycle import Job
from sendy_intake.submissions.draft import DraftEmail


def email_from_stored(job: Job, content: bytes) -> DraftEmail:
    email_id, now = new_id(), datetime.now(UTC)
    message_id = job.message_id if _keeps_message_id(job) else f"<{email_id}@{job.domain}>"
    head = read_head(content, len(content))
    # A signature that the sender made covers the old date.
    kept = head.without("date|dkim-signature" + ("" if message_id == job.message_id else "|message-id"))
    added = f"Date: {format_datetime(now)}\r\n"
    added += "" if message_id == job.message_id else f"Message-ID: {message_id}\r\n"
    local_part, _, domain = job.recipient.rpartition("@")
    return DraftEmail(
        id=email_id,
        sender=job.sender,
        domain=job.domain,
        envelope_sender=job.envelope_sender,
        recipients=[Address(local_part, domain)],
        subject=job.subject,
        message_id=message_id,
        tags_json=job.tags_json,
        content=b"".join((kept, added.encode(), memoryview(content)[len(head.block) :])),
        expires_at=job.expires_at if job.expires_at and job.expires_at > now else None,
        stream=job.stream,
        template=job.template,
        template_version=job.template_version,
        resend_of=job.id,
        trackable=True,
    )


def _keeps_message_id(job: Job) -> bool:
    """An application matches replies by an id of its own. But a mailbox drops a message whose id it has seen."""
    senders_own = job.message_id and job.email_id not in job.message_id
    return bool(senders_own) and job.status == "failed" and not job.accepted_late
