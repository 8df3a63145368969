"""Keeps the `Date` header of a rescheduled email true, since mail programs sort by it and filters judge it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime, parsedate_to_datetime

from sqlalchemy import func, update

from sendy_common.db.database import Queries
from sendy_common.mail.headers import MAX_HEADER_BYTES
from sendy_intake import tables
from sendy_intake.jobs import store
from sendy_intake.jobs.lifecycle import Job

_DATE_AS_WE_WRITE_IT = re.compile(rb"\r\nDate: (\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d \+0000)\r\n")
_DRAFTING = timedelta(minutes=1)  # an email is dated this long, at most, before its jobs are made


async def redate(tx: Queries, jobs: Sequence[Job], at: datetime) -> None:
    """Takes the locked jobs of one email, before they move. What has been sent once, or came by SMTP, is left alone,
    and so is a date of the sender's that is not the time of sending."""
    first = jobs[0]
    may_be_smtp = first.to_count is None and not first.scheduled_at
    if may_be_smtp or first.scheduled_at == at or any(job.attempts for job in jobs):
        return
    if all(job.status != "queued" for job in jobs):
        return
    head = (await store.read_body_chunk(tx, first.email_id, 0, MAX_HEADER_BYTES) or b"").partition(b"\r\n\r\n")[0]
    found = _DATE_AS_WE_WRITE_IT.search(head)
    if not found or not _is_near(found[1], max(first.scheduled_at or first.created_at, first.created_at)):
        return
    date = format_datetime(max(at, first.read_at).astimezone(UTC)).encode()
    bodies = tables.bodies
    redated = func.overlay(bodies.c.content, date, found.start(1) + 1)
    await tx.execute(update(bodies).where(bodies.c.email_id == first.email_id).values(content=redated))


def _is_near(date: bytes, moment: datetime) -> bool:
    try:
        return abs(parsedate_to_datetime(date.decode()) - moment) <= _DRAFTING
    except ValueError:
        return False
