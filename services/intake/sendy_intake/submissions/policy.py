"""Why a new submission may be refused. None of this applies to a replay."""

import math
from datetime import UTC, datetime, timedelta

from sendy_common.db.database import Row
from sendy_common.errors import SendyError, invalid
from sendy_intake.submissions import fingerprint
from sendy_intake.submissions.draft import Draft

MAX_SCHEDULE = timedelta(days=30)


def time_refusal(draft: Draft) -> SendyError | None:
    for email in draft.emails:
        if email.scheduled_at and email.scheduled_at > datetime.now(UTC) + MAX_SCHEDULE:
            return invalid(f"`scheduled_at` may be at most {MAX_SCHEDULE.days} days ahead.")
        if email.expires_at and email.expires_at <= datetime.now(UTC):
            return invalid("`expires_at` has already passed, so the email could never be sent.")
    return None


def account_refusal(found: Row) -> SendyError | None:
    if found["unknown_stream"]:
        return unknown_stream(found["unknown_stream"])
    if found["paused"]:
        return SendyError("account_paused", "The account is paused. Contact support.")
    if found["unverified_domain"]:
        return unverified(found["unverified_domain"])
    if found["rate_wait_seconds"] > 0:
        return rate_limited(found["rate_limit"], found["rate_wait_seconds"])
    return None


def unknown_stream(name: str) -> SendyError:
    return invalid(f"The account has no `stream` named `{name}`. Create it, or name none for `default`.")


def unverified(domain: str) -> SendyError:
    message = f"The domain of `from`, {domain}, is not verified for this account. Add it and verify it."
    return SendyError("sender_identity_unavailable", message)


def rate_limited(limit: int, wait_seconds: float) -> SendyError:
    wait = math.ceil(wait_seconds)
    return SendyError("rate_limited", f"The account may send {limit} jobs a second. Retry in {wait} s.", wait)


def short_of_credit(draft: Draft) -> SendyError:
    message = f"This needs {draft.job_count} available credits, one for each recipient. Top up, then retry."
    return SendyError("insufficient_credits", message)


def conflict(draft: Draft, stored_fingerprint: bytes) -> SendyError:
    differs = "content" if fingerprint.same_recipients(draft.fingerprint, stored_fingerprint) else "recipients"
    message = f"This idempotency key was used before with different {differs}. Use a new key for a new message."
    return SendyError("idempotency_conflict", message)
