"""Why a new submission may be refused. None of this applies to a replay."""

import math
from datetime import UTC, datetime, timedelta

from sendy_common.db.database import Row
from sendy_common.errors import SendyError, invalid
from sendy_common.rpc.auth import unknown_key
from sendy_intake.credits.store import available_in
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.draft import Draft
from sendy_intake.submissions.store import key_name

MAX_SCHEDULE = timedelta(days=30)


def time_refusal(draft: Draft) -> SendyError | None:
    for email in draft.emails:
        if email.scheduled_at and email.scheduled_at > datetime.now(UTC) + MAX_SCHEDULE:
            return invalid(f"`scheduled_at` may be at most {MAX_SCHEDULE.days} days ahead.")
        if email.expires_at and email.expires_at <= datetime.now(UTC):
            return invalid("`expires_at` has already passed, so the email could never be sent.")
    return None


def refusal(draft: Draft, facts: Row) -> SendyError | None:
    """Why the statement in `store.py` would not take this draft, if it came alone."""
    if draft.key and key_name(draft) in facts["used_keys"]:
        return SendyError("idempotency_conflict", "This idempotency key was used before.")
    if facts["closed"] or draft.api_key_id in facts["leaked_keys"]:
        return unknown_key()
    for email in draft.emails:
        if email.stream in facts["unknown_streams"]:
            return invalid(
                f"The account has no `stream` named `{email.stream}`. Create it, or name none for `default`."
            )
    if facts["paused"]:
        return SendyError("account_paused", "The account is paused. Contact support.")
    for email in draft.emails:
        if email.domain not in facts["domains"]:
            message = f"The domain of `from`, {email.domain}, is not verified for this account. Add it and verify it."
            return SendyError("sender_identity_unavailable", message)
    room = min(facts["bulk_room" if email.stream in facts["bulk_streams"] else "rate_room"] for email in draft.emails)
    if (limit := facts["rate_limit"]) and room < 1:
        wait = math.ceil((1 - room) / limit)
        return SendyError("rate_limited", f"The account may send {limit} jobs a second. Retry in {wait} s.", wait)
    if available_in(facts) < draft.job_count:
        message = f"This needs {draft.job_count} available credits, one for each recipient. Top up, then retry."
        return SendyError("insufficient_credits", message)
    return None


def conflict(draft: Draft, stored_fingerprint: bytes) -> SendyError:
    differs = "content" if fingerprint.same_recipients(draft.fingerprint, stored_fingerprint) else "recipients"
    message = f"This idempotency key was used before with different {differs}. Use a new key for a new message."
    return SendyError("idempotency_conflict", message)
