"""Job events: their types, and reading one."""

from typing import NamedTuple

from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.errors import BadRecord
from sendy_common.fields import is_id, quoted

EVENT_TYPES = (
    "job.queued",
    "job.processing",
    "job.retrying",
    "job.accepted",
    "job.failed",
    "job.accepted_late",
    "job.delayed",
    "job.soft_bounced",
    "job.delivered",
    "job.bounced",
    "job.complained",
)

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


def _is_possible(time: Timestamp) -> bool:
    return time.seconds in _POSSIBLE_SECONDS and 0 <= time.nanos < 1_000_000_000
