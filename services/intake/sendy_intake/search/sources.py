"""The indexes that a search can follow. Each offers, newest first, at least the jobs that pass some of its filters.

Plain keyset queries will not do: with one fixed index, a rare value behind a common filter runs into the scan limit.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from typing import Any, Protocol

from sqlalchemy import (
    ColumnElement,
    Select,
    Text,
    any_,
    func,
    literal,
    literal_column,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import ARRAY

from sendy.intake.v1.jobs_pb2 import Job
from sendy_common.db.column_types import Id
from sendy_common.fields import HIGHEST_ID, LOWEST_ID, first_id_at, millisecond_of
from sendy_common.fields.limits import MAX_BATCH_EMAILS
from sendy_common.fields.streams import DEFAULT_STREAM
from sendy_common.rpc import api
from sendy_intake.tables import email_tags, emails, jobs

Condition = ColumnElement[bool]

# The time in a job's id is within `IN_STEP` of its `created_at`, unless the job is in the index `jobs_out_of_step`.
# It is always within `OUT_OF_STEP`.
IN_STEP = timedelta(seconds=1)
OUT_OF_STEP = timedelta(hours=1)

_STATUSES = api.allowed_values(Job.DESCRIPTOR.fields_by_name["status"])
_DELIVERY_STATUSES = api.allowed_values(Job.DESCRIPTOR.fields_by_name["delivery_status"])
_SPACE = literal_column("' '", Text)


@dataclass
class Filters:
    account_id: str = ""
    status: str = ""
    delivery_status: str = ""
    recipient_key: str = ""
    idempotency_key: str = ""
    message_id: str = ""
    email_id: str = ""
    stream: str = ""
    api_key_id: str = ""
    error_code: str = ""
    template: str = ""
    template_version: int = 0
    sender_key: str = ""
    sender_domain: str = ""
    provider: str = ""
    request_id: str = ""
    recipient_domain: str = ""
    subject: str = ""
    resend_of: str = ""
    tag: tuple[str, str] | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None
    ended_after: datetime | None = None
    ended_before: datetime | None = None
    first_of_email: bool = False

    def ids_within(self, slack: timedelta) -> tuple[str, str]:
        start, end = self.created_after, self.created_before or self.ended_before  # a job is made before it ends
        return first_id_at(start - slack) if start else LOWEST_ID, first_id_at(end + slack) if end else HIGHEST_ID

    def in_time(self, created_at: ColumnElement[datetime]) -> list[Condition]:
        start, end = self.created_after, self.created_before
        return ([created_at > start] if start else []) + ([created_at < end] if end else [])

    def ended_in_time(self, ended_at: ColumnElement[datetime]) -> list[Condition]:
        start, end = self.ended_after, self.ended_before
        return ([ended_at > start] if start else []) + ([ended_at < end] if end else [])


class Source(Protocol):
    def reach(self, before: str, step: int) -> Select[Any]:
        """The lowest id among the next `step` jobs of this index. No row means that fewer are left."""

    def candidates(self, before: str, step: int) -> Select[Any]:
        """The jobs of that step as `id`, and perhaps others."""


def sources_for(filters: Filters) -> list[Source]:
    """The likeliest to be short comes first."""
    sources: list[Source] = []
    if naming := email_conditions(filters):
        sources.append(_NamedEmails(naming))
    if filters.recipient_key:
        sources.append(_Recipient(filters))
    if filters.status or filters.delivery_status:
        sources.append(_State(filters))
    if filters.api_key_id:
        sources.append(_Key(filters.api_key_id))
    if filters.stream and (filters.account_id or filters.stream != DEFAULT_STREAM):
        sources.append(_Stream(filters))
    if filters.tag:
        sources.append(_Tag(filters.account_id, func.key_of_tag(*filters.tag)))
    # A key's index is not by account, and the key may be another's.
    if not any(isinstance(source, _Ordered) and not isinstance(source, _Key) for source in sources):
        sources.append(_Every(filters))
    if filters.created_after or filters.created_before:
        sources.append(_Period(filters))
    if filters.ended_after:
        sources.append(_Ended(filters))
    return sources


def email_conditions(filters: Filters) -> list[Condition]:
    conditions: list[Condition] = []
    if filters.email_id:
        conditions.append(emails.c.id == filters.email_id)
    if filters.idempotency_key:
        conditions.append(emails.c.idempotency_key == filters.idempotency_key)
    if filters.message_id:
        conditions.append(emails.c.message_id.in_([filters.message_id, f"<{filters.message_id}>"]))
    if filters.resend_of:
        conditions.append(emails.c.resend_of == filters.resend_of)
    return conditions


def _end_of_millisecond(job_id: str) -> str:
    return millisecond_of(job_id) + HIGHEST_ID.removeprefix(millisecond_of(HIGHEST_ID))


def _along(key: ColumnElement[Any], value: Any, position: ColumnElement[Any], before: str) -> Select[Any]:
    """With a range of one value in place of `=`, only an index on the key and then the position has this order."""
    in_range = select(position.label("id")).where(key.between(value, value), position < before)
    return in_range.order_by(key.desc(), position.desc())


def _jobs_of(email_ids: Select[Any]) -> Select[Any]:
    chosen = emails.c.id == any_(func.array(email_ids.correlate(None).scalar_subquery()))
    return select(func.unnest(emails.c.job_ids, type_=Id).label("id")).where(chosen)


class _Ordered:
    def _newest(self, before: str, step: int) -> Select[Any]:
        raise NotImplementedError

    def reach(self, before: str, step: int) -> Select[Any]:
        return self._newest(before, step).offset(step - 1).limit(1)

    def candidates(self, before: str, step: int) -> Select[Any]:
        return self._newest(before, step).limit(step)


@dataclass
class _Every(_Ordered):
    filters: Filters

    def _newest(self, before: str, step: int) -> Select[Any]:
        if self.filters.account_id:
            return _along(jobs.c.account_id, self.filters.account_id, jobs.c.id, before)
        return select(jobs.c.id).where(jobs.c.id < before).order_by(jobs.c.id.desc())


@dataclass
class _Period(_Ordered):
    """The ids of that time, and near each end of it the few jobs whose ids are out of step."""

    filters: Filters

    def _newest(self, before: str, step: int) -> Select[Any]:
        lowest, highest = self.filters.ids_within(IN_STEP)
        in_step = select(jobs.c.id).where(jobs.c.id >= lowest, jobs.c.id < min(before, highest))
        parts = [in_step.order_by(jobs.c.id.desc()).limit(step)]
        for edge in filter(None, (self.filters.created_after, self.filters.created_before)):
            near = jobs.c.created_at.between(edge - OUT_OF_STEP, edge + OUT_OF_STEP)
            odd = select(jobs.c.id).where(func.is_out_of_step(jobs.c.id, jobs.c.created_at), near)
            odd = odd.where(*self.filters.in_time(jobs.c.created_at))
            listed = odd.order_by(jobs.c.created_at).offset(0).subquery()  # so that it is read from its own index
            parts.append(select(listed.c.id).where(listed.c.id < before, ~listed.c.id.between(lowest, highest)))
        merged = union_all(*parts).subquery()
        return select(merged.c.id).order_by(merged.c.id.desc())


@dataclass
class _Recipient(_Ordered):
    filters: Filters

    def _newest(self, before: str, step: int) -> Select[Any]:
        account_id, key = self.filters.account_id, self.filters.recipient_key
        if not account_id:
            return _along(jobs.c.recipient_key, key, jobs.c.id, before)
        newest = _along(func.hashtext(jobs.c.recipient_key), func.hashtext(key), jobs.c.id, before)
        return newest.where(jobs.c.account_id == account_id)


@dataclass
class _Key(_Ordered):
    key_id: str

    def _newest(self, before: str, step: int) -> Select[Any]:
        return _along(jobs.c.api_key_id, self.key_id, jobs.c.id, before)


@dataclass
class _Stream(_Ordered):
    filters: Filters

    def _newest(self, before: str, step: int) -> Select[Any]:
        newest = _along(jobs.c.stream + literal_column("''", Text), self.filters.stream, jobs.c.id, before)
        if self.filters.account_id:
            return newest.where(jobs.c.account_id == self.filters.account_id)
        return newest.where(jobs.c.stream != literal_column(f"'{DEFAULT_STREAM}'"))  # as the index says it


@dataclass
class _State(_Ordered):
    """The indexes have a range for each pair of `status` and `delivery_status`. This merges those that are wanted."""

    filters: Filters

    def _newest(self, before: str, step: int) -> Select[Any]:
        account_id = self.filters.account_id
        statuses = [self.filters.status] if self.filters.status else _STATUSES
        deliveries = [self.filters.delivery_status] if self.filters.delivery_status else _DELIVERY_STATUSES
        if account_id:
            key, pairs = jobs.c.status + _SPACE + jobs.c.delivery_status, product(statuses, deliveries)
        else:
            key, pairs = jobs.c.delivery_status + _SPACE + jobs.c.status, product(deliveries, statuses)
        state = select(func.unnest(literal([*map(" ".join, pairs)], ARRAY(Text))).label("name")).subquery()
        in_state = _along(key, state.c.name, jobs.c.id, before).limit(step).correlate(state)
        each = (in_state.where(jobs.c.account_id == account_id) if account_id else in_state).lateral()
        return select(each.c.id).join_from(state, each, true()).order_by(each.c.id.desc())


@dataclass
class _Tag(_Ordered):
    """Its index lists emails, not jobs, by the id of their last job. So a step takes all the jobs of so many emails."""

    account_id: str
    key: ColumnElement[Any]

    def _newest(self, before: str, step: int) -> Select[Any]:
        tag = email_tags.c
        if self.account_id:
            return _along(tag.account_id, self.account_id, tag.last_job_id, before).where(tag.tag_key == self.key)
        return _along(tag.tag_key, self.key, tag.last_job_id, before)

    def candidates(self, before: str, step: int) -> Select[Any]:
        tag = email_tags.c
        older = super().candidates(before, step).with_only_columns(tag.email_id)
        # These may have jobs on both sides of `before`.
        astride = select(tag.email_id).where(
            tag.tag_key == self.key, tag.last_job_id.between(before, _end_of_millisecond(before))
        )
        return _jobs_of(select(union_all(older, astride).subquery()))


@dataclass
class _Ended:
    """Its index is by time, not by id. It finishes a search, once few of the jobs that ended then are left."""

    filters: Filters

    def reach(self, before: str, step: int) -> Select[Any]:
        return self.candidates(before, step).with_only_columns(literal(before, Id)).offset(step).limit(1)

    def candidates(self, before: str, step: int) -> Select[Any]:
        ended = select(jobs.c.id).where(*self.filters.ended_in_time(jobs.c.ended_at), jobs.c.id < before)
        return ended.order_by(jobs.c.ended_at)


@dataclass
class _NamedEmails:
    """A key or a Message-ID names few emails, so their indexes have no order. A step takes them all, or is no use."""

    conditions: list[Condition]

    def reach(self, before: str, step: int) -> Select[Any]:
        return select(literal(before, Id)).where(*self.conditions).offset(max(step, MAX_BATCH_EMAILS)).limit(1)

    def candidates(self, before: str, step: int) -> Select[Any]:
        return _jobs_of(select(emails.c.id).where(*self.conditions))
