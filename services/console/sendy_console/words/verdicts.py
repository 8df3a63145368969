"""What is true of a job now, and the one next step for whoever is reading."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sendy.intake.v1.jobs_pb2 import Job
from sendy.suppression.v1.suppressions_pb2 import Suppression
from sendy_console.words.explanations import ERRORS, OPERATOR_ADVICE, STATES, Explanation, state_of

_SEND_AGAIN = "send again with a new idempotency key."

# By the reason of an entry, the gravest first.
_LISTED = {
    "complaint": Explanation(
        "The address is suppressed, because its owner reported your mail as spam.",
        "Do not write to them again unless they ask you to.",
    ),
    "unsubscribe": Explanation(
        "The address is suppressed on this stream, because its owner unsubscribed.",
        "Leave it so unless they ask for this mail again.",
    ),
    "hard_bounce": Explanation(
        "The address is suppressed, because mail to it bounced.",
        f"Check its spelling. If you know that it works now, remove it from the list and {_SEND_AGAIN}",
    ),
    "manual": Explanation(
        "The address is suppressed, because someone added it to your list.",
        f"If that was a mistake, remove it from the list and {_SEND_AGAIN}",
    ),
}
_UNLISTED = Explanation("The address was suppressed then, but is no longer.", _SEND_AGAIN.capitalize())
_BLOCKED = Explanation(
    "The operator has blocked this address, so the message was not sent.", "Only they can lift that: contact support."
)
_BLOCKED_BY_YOU = Explanation(
    "An operator's block stopped the message.", "The account can neither see nor lift it. You can, under Blocks."
)
_NOTHING = Explanation("", "")


class Verdict(NamedTuple):
    state: str  # one word, for a badge
    summary: str
    cause: str = ""
    advice: str = ""


def for_account(job: Job, *, paused: bool, entries: Sequence[Suppression] | None) -> Verdict:
    """`entries` are those that hold for the recipient now, or None if they were not looked up."""
    if paused and job.status == "queued":
        return _paused("Ask the operator to resume the account.")
    listed = next((told for reason, told in _LISTED.items() if any(e.reason == reason for e in entries or ())), None)
    if is_operators_block(job):
        why = _BLOCKED
    elif listed:
        why = listed
    elif entries is not None and job.error.code == "recipient_suppressed":
        why = _UNLISTED
    else:
        why = ERRORS.get(job.error.code, _NOTHING)
    return Verdict(*_state(job), *why)


def for_operator(job: Job, *, paused: bool) -> Verdict:
    if paused and job.status == "queued":
        return _paused("Resume the account to let it go.")
    if is_operators_block(job):
        return Verdict(*_state(job), *_BLOCKED_BY_YOU)
    code = job.error.code
    return Verdict(*_state(job), ERRORS.get(code, _NOTHING).meaning, OPERATOR_ADVICE.get(code, ""))


def is_about_the_address(job: Job) -> bool:
    came_back = job.delivery_status in ("soft_bounced", "bounced", "complained")
    return bool(job.recipient) and (came_back or job.error.code == "recipient_suppressed")


def is_operators_block(job: Job) -> bool:
    return job.error.cause == "block"


def _paused(advice: str) -> Verdict:
    return Verdict("paused", "The account is paused, so the message waits and uses no attempts.", advice=advice)


def _state(job: Job) -> tuple[str, str]:
    state = state_of(job)
    if state == "queued" and not (job.attempts or job.error.code):
        if job.next_attempt_at.seconds > time.time():
            return "scheduled", "The sender scheduled the message for later."
        return state, "The message is waiting for its first attempt."
    return state, STATES.get(state, "")
