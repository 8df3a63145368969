"""The two topics of events: their types, and reading one."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from sendy.events.v1.events_pb2 import AccountEvent, JobEvent
from sendy_common.errors import BadRecord
from sendy_common.fields import is_id, quoted
from sendy_common.rpc.api import allowed_values

EVENT_TYPES = tuple(allowed_values(JobEvent.DESCRIPTOR.fields_by_name["type"]))
TRACKING_EVENT_TYPES = ("job.opened", "job.clicked")
ACCOUNT_EVENT_TYPES = tuple(allowed_values(AccountEvent.DESCRIPTOR.fields_by_name["type"]))
# On the same topic, for `sendy repair`. No webhook can ask for them.
JOURNAL_EVENT_TYPES = (
    "access.changed",
    "account.closed",
    "domain.deleted",
    "retention.changed",
    "stream.changed",
    "suppressions.changed",
)
ACCOUNT_TOPIC_TYPES = (*ACCOUNT_EVENT_TYPES, *JOURNAL_EVENT_TYPES)

Event = JobEvent | AccountEvent

_POSSIBLE_SECONDS = range(-62_135_596_800, 253_402_300_800)  # the years 1 to 9999


class BadEvent(NamedTuple):
    """An event that failed through its own fault."""

    payload: bytes
    reason: str


def read_event(payload: bytes) -> JobEvent:
    """Raises `BadRecord` for what no consumer could use."""
    try:
        event = JobEvent.FromString(payload)
    except DecodeError:
        raise BadRecord("It is not a JobEvent.") from None
    if not is_id(event.job_id):
        raise BadRecord(f"Its `job_id` is {quoted(event.job_id)}, which is not an id.")
    if not (_is_possible(event.time) and _is_possible(event.job_created_at)):
        raise BadRecord("Its `time` or `job_created_at` is not a possible time.")
    return event


def read_account_event(payload: bytes) -> AccountEvent:
    """Raises `BadRecord` for what no consumer could use."""
    try:
        event = AccountEvent.FromString(payload)
    except DecodeError:
        raise BadRecord("It is not an AccountEvent.") from None
    if not (is_id(event.id) and is_id(event.account_id)):
        raise BadRecord("Its `id` or `account_id` is not an id.")
    if not _is_possible(event.time):
        raise BadRecord("Its `time` is not a possible time.")
    return event


class Topic(NamedTuple):
    name: str
    read: Callable[[bytes], Event]
    key_of: Callable[[Event], str]

    def key(self, payload: bytes) -> bytes:
        return self.key_of(self.read(payload)).encode()


JOB_EVENTS = Topic("sendy.job-events.v1", read_event, attrgetter("job_id"))
ACCOUNT_EVENTS = Topic("sendy.account-events.v1", read_account_event, attrgetter("account_id"))


def topic_of(payload: bytes) -> Topic:
    """For an event that was stored apart from its topic. Both kinds have `type` under one number."""
    try:
        return ACCOUNT_EVENTS if AccountEvent.FromString(payload).type in ACCOUNT_TOPIC_TYPES else JOB_EVENTS
    except DecodeError:
        return JOB_EVENTS


def _is_possible(time: Timestamp) -> bool:
    return time.seconds in _POSSIBLE_SECONDS and 0 <= time.nanos < 1_000_000_000
