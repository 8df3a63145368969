"""What an erasure leaves of a job's event, wherever a copy is stored."""

from collections.abc import Mapping

from google.protobuf.message import DecodeError
from sqlalchemy import Table, select, update

from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.db.database import Pool

# Any other field goes, so a new one is erased until it is listed here.
_KEPT = frozenset(
    ("id", "type", "job_id", "email_id", "account_id", "api_key_id", "sequence", "time", "job_created_at", "resend_of")
) | {"status", "delivery_status", "error", "attempts", "provider", "stream", "template", "template_version"}

# For each job of an erased email, whether it keeps its recipient because the erasure was of someone else.
ErasedJobs = Mapping[str, bool]


def blanked(payload: bytes, *, keeps_recipient: bool = False) -> bytes:
    event = JobEvent.FromString(payload)
    for field, _ in event.ListFields():
        if field.name not in _KEPT and not (keeps_recipient and field.name == "recipient"):
            event.ClearField(field.name)  # type: ignore[arg-type]
    if event.HasField("error"):
        event.error.message = ""
    return event.SerializeToString()


def blanked_if_erased(payload: bytes, erased: ErasedJobs) -> bytes:
    job_id = job_id_of(payload)
    return blanked(payload, keeps_recipient=erased[job_id]) if job_id in erased else payload


def job_id_of(payload: bytes) -> str:
    """Empty for what is not a job's event."""
    try:
        return JobEvent.FromString(payload).job_id
    except DecodeError:
        return ""


async def blank_set_aside(db: Pool, table: Table, erased: ErasedJobs) -> None:
    kept_jobs = [row["job_id"] for row in await db.fetch(select(table.c.job_id).distinct())]
    for job_id in erased.keys() & kept_jobs:
        async with db.transaction() as tx:
            of_the_job = select(table.c.id, table.c.payload).where(table.c.job_id == job_id)
            for row in await tx.fetch(of_the_job.order_by(table.c.id).with_for_update()):
                payload = blanked_if_erased(row["payload"], erased)
                await tx.execute(update(table).where(table.c.id == row["id"]).values(payload=payload))
