"""Why a new submission may be refused. None of this applies to a replay."""

import hashlib
import math
from datetime import UTC, datetime, timedelta

from sendy_common.db.database import Row
from sendy_common.errors import SendyError, bad_batch, bad_field, invalid
from sendy_common.rpc.auth import unknown_key
from sendy_intake.credits.store import available_in
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.draft import Draft, DraftEmail
from sendy_intake.submissions.parsed_email import ParsedEmail
from sendy_intake.submissions.store import key_name

MAX_SCHEDULE = timedelta(days=30)


class NotYetTracked(SendyError):
    """Nothing refuses the draft but that its HTML must first be rewritten. No caller sees this."""

    def __init__(self, facts: Row) -> None:
        super().__init__("internal", "The email was not rewritten for tracking.")
        self.facts = facts


def too_far_ahead(scheduled_at: datetime) -> SendyError | None:
    if scheduled_at > datetime.now(UTC) + MAX_SCHEDULE:
        return bad_field("scheduled_at", f"may be at most {MAX_SCHEDULE.days} days ahead.")
    return None


def wrong_time(email: DraftEmail, given: ParsedEmail) -> SendyError | None:
    if given.expires_in is not None:
        if given.expires_at:
            return bad_field("expires_in", "cannot go with `expires_at`. Give one of them.")
        if given.expires_in < 1:
            return bad_field("expires_in", "must be 1 or more, in seconds.")
        if email.scheduled_at and email.expires_at and email.expires_at <= email.scheduled_at:
            return bad_field("expires_in", "counts from now, and must end after `scheduled_at`.")
    if email.scheduled_at and (fault := too_far_ahead(email.scheduled_at)):
        return fault
    if given.expires_at and given.expires_at <= datetime.now(UTC):
        return bad_field("expires_at", "has already passed, so the email could never be sent.")
    return None


def refusal(draft: Draft, facts: Row) -> SendyError | None:
    """Why the statement in `store.py` would not take this draft, if it came alone."""
    if draft.key and key_name(draft) in facts["used_keys"]:
        return SendyError("idempotency_conflict", "This idempotency key was used before.")
    if facts["closed"] and not draft.api_key_id and any(email.resend_of for email in draft.emails):  # by the operator
        return SendyError("account_paused", "The account is closed, so nothing can be sent for it.")
    if facts["closed"] or draft.api_key_id in facts["leaked_keys"]:
        return unknown_key()
    if facts["paused"]:
        return SendyError("account_paused", "The account is paused. Contact support.")
    if faults := {at: fault for at, email in enumerate(draft.emails) if (fault := _not_the_accounts(email, facts))}:
        return bad_batch(faults) if draft.is_batch else faults[min(faults)]
    room = min(facts["bulk_room" if email.stream in facts["bulk_streams"] else "rate_room"] for email in draft.emails)
    if (limit := facts["rate_limit"]) and room < 1:
        wait = math.ceil((1 - room) / limit)
        return SendyError("rate_limited", f"The account may send {limit} jobs a second. Retry in {wait} s.", wait)
    if available_in(facts) < draft.job_count:
        message = f"This needs {draft.job_count} available credits, one for each recipient. Top up, then retry."
        return SendyError("insufficient_credits", message)
    if any(email.trackable and email.stream in facts["tracking"] for email in draft.emails):
        return NotYetTracked(facts)
    return None


def _not_the_accounts(email: DraftEmail, facts: Row) -> SendyError | None:
    if email.stream in facts["unknown_streams"]:
        message = f"The account has no `stream` named `{email.stream}`. Create it, or name none for `default`."
        return invalid(message, field="stream")
    if email.domain not in facts["domains"]:
        message = f"The domain of `from`, {email.domain}, is not verified for this account. Add it and verify it."
        return SendyError("sender_identity_unavailable", message, field="from")
    return None


def matches(stored: bytes, computed: bytes, draft: Draft) -> bool:
    """An erasure hashes a fingerprint once more, since its first half would find the recipients by their addresses."""
    return stored in (computed, hashlib.sha256(draft.key_sha256 + computed).digest())


def conflict(draft: Draft, earlier: Row) -> SendyError:
    differs = "content" if fingerprint.same_recipients(draft.fingerprint, earlier["fingerprint"]) else "recipients"
    if len(earlier["fingerprint"]) < len(draft.fingerprint):  # an erasure has hidden which
        differs = "content or recipients"
    cure = "Use a new key for a new message."
    if (jobs := len(earlier["job_ids"])) > 1:
        cure = (
            f"That first request was queued, as {jobs} jobs, and this one queued nothing. A new key would mail those "
            "people again, so send under one only what the first request did not have."
        )
    return SendyError("idempotency_conflict", f"This idempotency key was used before with different {differs}. {cure}")
