"""What is true of a job now, and the one next step for whoever is reading."""

from collections.abc import Sequence
from typing import NamedTuple

from sendy.intake.v1.jobs_pb2 import Job
from sendy.suppression.v1.suppressions_pb2 import Suppression
from sendy_console.words.explanations import ERRORS, OPERATOR_ADVICE, STATES, Explanation, state_of

_SEND_AGAIN = "resend the message."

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
_BLOCKED_SINCE = Explanation("The operator blocks this address now.", _BLOCKED.advice)
_UNBLOCKED = Explanation("The operator had blocked this address, but has lifted that.", _SEND_AGAIN.capitalize())
_BLOCKED_BY_YOU = Explanation(
    "An operator's block stopped the message.", "The account can neither see nor lift it. You can, under Blocks."
)
_NOTHING = Explanation("", "")


class Verdict(NamedTuple):
    state: str  # one word, for a badge
    summary: str
    cause: str = ""
    advice: str = ""


class Standing(NamedTuple):
    """What would stop mail to a recipient now."""

    entries: Sequence[Suppression]
    blocked: bool


def for_account(job: Job, *, paused: bool, stream_paused: bool, standing: Standing | None) -> Verdict:
    """`standing` is None if it was not looked up."""
    if paused and job.status == "queued":
        return _paused("Ask the operator to resume the account.")
    if stream_paused and job.status == "queued":
        return _paused("Resume it under Streams.", f"stream {job.stream}")
    reasons = {entry.reason for entry in standing.entries} if standing else set()
    listed = next((told for reason, told in _LISTED.items() if reason in reasons), None)
    if standing.blocked if standing else is_operators_block(job):
        why = _BLOCKED if is_operators_block(job) else _BLOCKED_SINCE
    elif listed:
        why = listed
    elif standing and job.error.code == "recipient_suppressed":
        why = _UNBLOCKED if is_operators_block(job) else _UNLISTED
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


def _paused(advice: str, what: str = "account") -> Verdict:
    return Verdict("paused", f"The {what} is paused, so the message waits and uses no attempts.", advice=advice)


def _state(job: Job) -> tuple[str, str]:
    state = state_of(job)
    if state == "queued" and not (job.attempts or job.error.code):
        return state, "The message is waiting for its first attempt."
    return state, STATES.get(state, "")
