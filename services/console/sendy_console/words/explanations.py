"""Statuses and error codes in plain words."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sendy.intake.v1.domains_pb2 import DnsRecord, Domain
from sendy.intake.v1.jobs_pb2 import Job
from sendy.intake.v1.providers_pb2 import Provider
from sendy.webhooks.v1.webhooks_pb2 import Delivery, Webhook


class Explanation(NamedTuple):
    meaning: str
    advice: str


ERRORS = {
    "provider_unavailable": Explanation(
        "The mail provider was busy, could not be reached, or asked Sendy to come back later.",
        "Sendy tries again by itself. If this lasts for hours, tell the operator.",
    ),
    "attempt_interrupted": Explanation(
        "The part of Sendy that was sending the message stopped before it reported back.",
        "Sendy tries again by itself. If the message had already left, it will arrive twice.",
    ),
    "suppression_check_unavailable": Explanation(
        "Sendy could not check whether the address is blocked, and it sends nothing unchecked.",
        "Sendy tries again by itself.",
    ),
    "provider_rejected": Explanation(
        "The mail provider refused this message for good.",
        "Its reply says why. Put that right, then resend it.",
    ),
    "attempts_exhausted": Explanation(
        "Every attempt met a temporary failure, and none are left.",
        "Once the last error is put right, resend it.",
    ),
    "recipient_suppressed": Explanation(
        "The address is blocked, so the message was not sent.",
        "Look it up in Suppressed recipients to see why.",
    ),
    "sender_identity_unavailable": Explanation(
        "The sender's domain was deleted, lost its verification or changed owner before the attempt.",
        "Verify the domain again, then resend it.",
    ),
    "domain_transferred": Explanation(
        "The sender's domain moved to another account while the message was waiting.",
        "Send from a domain that this account holds. If the move is a surprise, contact support.",
    ),
    "canceled": Explanation(
        "The message was canceled while it was waiting.",
        "To send it after all, resend it.",
    ),
    "outcome_unknown": Explanation(
        "Sendy was restored from a backup, and cannot tell whether this message had already left.",
        "It waits until someone retries it, at the risk of a second copy, or cancels it.",
    ),
    "body_lost": Explanation(
        "Sendy was restored from a backup that is older than this message, and has no record that it left.",
        "If it is still wanted, send it again with a new idempotency key.",
    ),
    "expired": Explanation(
        "The message was still waiting at the expiry time that its sender set.",
        "If it is still wanted, send a new email.",
    ),
}

# Shown to the operator in place of the advice above, which is for the sender.
OPERATOR_ADVICE = {
    "provider_unavailable": "Sendy tries again by itself. Providers shows each one's state and last error.",
    "attempt_interrupted": "Sendy tries again by itself. If this is common, read the dispatcher's log.",
    "suppression_check_unavailable": "Check that the suppression service is running.",
    "provider_rejected": "Its reply says why.",
    "attempts_exhausted": "The timeline has the last error.",
    "recipient_suppressed": "It was on the account's own list, which only the account can change.",
    "sender_identity_unavailable": "The account's page shows its domains.",
    "domain_transferred": "The account's page shows its domains.",
}

# By status or delivery status.
STATES = {
    "queued": "The message is waiting for its next attempt.",
    "scheduled": "The sender scheduled the message for later.",
    "processing": "An attempt is under way.",
    "accepted": "The mail provider took the message. Nothing is known yet about its delivery.",
    "failed": "Sendy has stopped trying, and the credit is returned.",
    "delayed": "The receiving server is not taking the message yet. The provider keeps trying.",
    "soft_bounced": "The receiving server refused it, perhaps for a full mailbox. That alone blocks nothing.",
    "delivered": "The receiving server took the message. Whether it reached the inbox is up to that server.",
    "bounced": "The address was refused for good. Sendy suppresses such addresses to protect the sender's reputation.",
    "complained": "The recipient reported the message as spam, so the address was suppressed.",
}

# By type of event. Most are told by their name alone.
EVENTS = {
    "job.queued": "Sendy stored the message and reserved a credit.",
    "job.accepted": "The mail provider took the message.",
    "job.unsubscribed": "The recipient unsubscribed from this stream.",
    "job.opened": "Its image was fetched, by the recipient or by a scanner.",
    "job.clicked": "One of its links was followed.",
    "job.accepted_late": "The provider took the message although the job had already failed. It is not charged.",
    **{f"job.{state}": STATES[state] for state in ("delayed", "soft_bounced", "delivered", "bounced", "complained")},
}

DOMAIN_STATES = {
    "pending": "Publish the required records at your DNS host, then check them. DNS can take a while to update.",
    "verified": "You can send from this domain. Keep the required records published: Sendy rechecks them.",
    "unverified": "The required records have gone, so sending from this domain has stopped. Publish them again.",
    "transferred": "This domain has moved to another account. To get it back, delete it and add it again.",
}

SKIPPED = {
    "ended": "ended",
    "not_failed": "not failed",
    "already_due": "due already",
    "scheduled": "scheduled",
    "permission_denied": "from a domain that your key lacks",
    "already_resent": "resent already",
    "expired": "expired",
    "content_gone": "whose content is no longer kept",
    "key_leaked": "sent with a key that leaked",
}

UNSTEADY_SECONDS = 120
OLD_KEY_KEPT = timedelta(days=7)  # for mail that is still on its way

RECORDS = {
    "ownership": Explanation("Ownership", "Proves that the domain is yours."),
    "dkim": Explanation("DKIM", "Lets receivers check the signature on your mail."),
    "next_dkim": Explanation(
        "Next DKIM key", "Takes over once a check finds it. Keep the old record a week longer, for mail under way."
    ),
    "spf": Explanation("SPF", "Names who may send for you. If you have an SPF record, add to it: two are invalid."),
    "dmarc": Explanation("DMARC", "Tells receivers what to do with forged mail. If you have a policy, keep it."),
}


def record_state(record: DnsRecord) -> str:
    if record.unanswered:
        return "no_answer"
    if record.found:
        return "found"
    if not record.problem:
        return "not_checked"
    return "not_found" if record.missing else "wrong"


def records_found(domain: Domain) -> str:
    if not domain.checked_at.seconds:
        return "Not checked yet"
    unanswered = sum(record.unanswered for record in domain.records)
    if unanswered == len(domain.records):
        return "DNS gave no answer"
    found = sum(record.found and not record.unanswered for record in domain.records)
    return f"{found} of {len(domain.records)} found" + (f", and no answer about {unanswered}" if unanswered else "")


def rotation(domain: Domain) -> str:
    """For a domain whose DKIM key has taken over from another."""
    since = domain.rotated_at.ToDatetime(UTC)
    until, told = since + OLD_KEY_KEPT, f"This key took over on {since.day} {since:%b %Y}."
    if until < datetime.now(UTC):
        return f"{told} The old record, `{domain.previous_dkim_record}`, may go."
    return f"{told} The old record, `{domain.previous_dkim_record}`, may go after {until.day} {until:%b %Y}."


def left_alone(skipped: Mapping[str, int]) -> str:
    """For the jobs that an action on many did not touch, by the API's reason."""
    parts = (f"{jobs:,} {SKIPPED.get(why, 'for ' + why.replace('_', ' '))}" for why, jobs in sorted(skipped.items()))
    return f"Left alone: {', '.join(parts)}." if skipped else ""


def shared_with(names: list[str], total: int) -> str:
    """`names` may be those of only the first accounts."""
    more = f" and {total - len(names)} more" if total > len(names) else ""
    return f"It is shared with {', '.join(names)}{more}, whose mail relies on it." if total else ""


def delivery_state(delivery: Delivery, webhook: Webhook) -> str:
    if delivery.status != "pending":
        return delivery.status
    return "held" if not webhook.enabled else "retrying" if delivery.error else "pending"


def provider_state(provider: Provider) -> str:
    """With little mail, one failure is all that a dispatcher has seen of an outage."""
    is_recent = provider.last_error_at.seconds > time.time() - UNSTEADY_SECONDS
    return "unsteady" if provider.state == "up" and is_recent else provider.state


def webhook_state(webhook: Webhook) -> str:
    return "off" if not webhook.enabled else "failing" if webhook.HasField("failing_since") else "on"


def state_of(job: Job) -> str:
    """The latest that is known about a job, in one word."""
    if job.status == "queued" and not (job.attempts or job.error.code) and job.next_attempt_at.seconds > time.time():
        return "scheduled"
    return job.status if job.delivery_status == "unknown" else job.delivery_status
