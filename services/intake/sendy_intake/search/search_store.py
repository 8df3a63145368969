"""The SQL behind job lists, timelines and queue figures."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Float, Select, Text, and_, cast, extract, func, select, true, tuple_

from sendy_common.db.database import Database, Queries, Row
from sendy_common.fields import LOWEST_ID
from sendy_intake.jobs.lifecycle import Event
from sendy_intake.search.sources import OUT_OF_STEP, Condition, Filters, Source, email_conditions, sources_for
from sendy_intake.tables import accounts, emails, job_events, jobs, outbox, streams

# A search that has looked at this many jobs ends its page there, full or not.
MAX_EXAMINED = 50_000
_FILTERS_OF_JOB = ("account_id", "status", "delivery_status", "recipient_key", "stream", "api_key_id", "error_code")
_GROWTH = 4
_FIRST_STEP_OF_A_COMBINATION = 400
# Statistics cannot tell where in time a value's jobs lie, so each source is made to use its own index.
_BY_INDEX_ONLY = select(
    *(func.set_config(f"enable_{way}", "off", True) for way in ("seqscan", "bitmapscan", "sort", "incremental_sort"))
)


class Found(NamedTuple):
    job_ids: list[str]  # newest first
    stopped_at: str = ""  # if the search gave up, every match from this id up is there


@dataclass
class _Span:
    lowest: str
    before: str


async def search(tx: Queries, filters: Filters, before: str, wanted: int, max_examined: int = MAX_EXAMINED) -> Found:
    """Goes back in time by growing steps. Each step reads so many jobs from the index of whichever filter is rarest at
    that point in time, and checks them against all the filters."""
    await tx.execute(_BY_INDEX_ONLY)
    lowest, highest = filters.ids_within(OUT_OF_STEP)
    span = _Span(lowest, min(before.lower(), highest))
    sources, examined = sources_for(filters), 0
    step = wanted if len(sources) == 1 else min(max(wanted, _FIRST_STEP_OF_A_COMBINATION), max_examined)
    job_ids: list[str] = []
    while len(job_ids) < wanted and span.lowest < span.before:
        if examined >= max_examined:
            return Found(job_ids, span.before)
        reach, source = await _furthest(tx, sources, span, step)
        matches = _matches(filters, source.candidates(span.before, step), _Span(reach, span.before))
        job_ids += (row["id"] for row in await tx.fetch(matches.limit(wanted - len(job_ids))))
        span.before, examined = reach, examined + step
        step = min(step * _GROWTH, max_examined - examined)
    return Found(job_ids)


async def _furthest(tx: Queries, sources: list[Source], span: _Span, step: int) -> tuple[str, Source]:
    best = (span.before, sources[0])
    for source in sources:
        reach = max(await tx.fetchval(source.reach(span.before, step)) or LOWEST_ID, span.lowest)
        if reach < best[0]:
            best = (reach, source)
        if reach == span.lowest:
            break
    return best


def _matches(filters: Filters, candidates: Select[Any], span: _Span) -> Select[Any]:
    offered = candidates.subquery()
    within = select(offered.c.id).where(offered.c.id >= span.lowest, offered.c.id < span.before)
    candidate = within.distinct().order_by(offered.c.id.desc()).subquery()
    columns = jobs.c["email_id", "created_at", "ended_at", *_FILTERS_OF_JOB]
    # OFFSET 0 keeps the filters out of the look-up, which is then always by id.
    job = select(*columns).where(jobs.c.id == candidate.c.id).offset(0).lateral()
    query = select(candidate.c.id).join_from(candidate, job, true()).order_by(candidate.c.id.desc())
    for name in _FILTERS_OF_JOB:
        if value := getattr(filters, name):
            query = query.where(job.c[name] == value)
    query = query.where(*filters.in_time(job.c.created_at), *filters.ended_in_time(job.c.ended_at))
    if filters.recipient_domain:
        query = query.where(job.c.recipient_key.endswith(f"@{filters.recipient_domain}", autoescape=True))
    if filters.provider:
        tried = select(func.bool_or(func.lower(job_events.c.provider) == filters.provider.lower()))
        query = query.where(tried.where(job_events.c.job_id == candidate.c.id).scalar_subquery())
    of_email = [*email_conditions(filters), *_unindexed_email_conditions(filters)]
    if filters.tag:
        of_email.append(emails.c.tags.contains([{"name": filters.tag[0], "value": filters.tag[1]}]))
    if filters.first_of_email:
        of_email.append(emails.c.job_ids[1] == candidate.c.id)
    if of_email:
        verdict = select(and_(*of_email)).where(emails.c.id == job.c.email_id).correlate_except(emails)
        query = query.where(verdict.scalar_subquery())
    return query


def _unindexed_email_conditions(filters: Filters) -> Iterator[Condition]:
    """An index for each would slow every send, so these are only checked against the jobs that other filters give."""
    if filters.template:
        yield func.lower(emails.c.template) == filters.template.lower()
    if filters.template_version:
        yield emails.c.template_version == filters.template_version
    if filters.request_id:
        yield emails.c.request_id == filters.request_id
    if filters.sender_domain:
        yield emails.c.domain == filters.sender_domain
    if address := filters.sender_key:
        sender, address = _folded(emails.c.sender, address), "".join(map(_small, address))
        yield (sender == address) | sender.endswith(f"<{address}>", autoescape=True)
    if filters.subject:
        yield func.strpos(_folded(emails.c.subject, filters.subject), "".join(map(_small, filters.subject))) > 0


def _folded(column: ColumnElement[str], wanted: str) -> ColumnElement[str]:
    """With the letters of `wanted` in lower case. Postgres's own `lower` knows only ASCII under some locales."""
    letters = "".join({form for each in f"{wanted}+" for form in (each, each.lower(), each.upper()) if len(form) == 1})
    return func.translate(column, letters, "".join(map(_small, letters)), type_=Text)


def _small(letter: str) -> str:
    """In a URL's query, `+` may stand for a space or for itself, so the two count as one."""
    return " " if letter == "+" else letter.lower()[0]


async def jobs_beside(db: Queries, job_ids: list[str]) -> list[list[str]]:
    """For each job, newest first, all the jobs of its email."""
    of_email = select(emails.c.job_ids).where(emails.c.id == jobs.c.email_id).scalar_subquery()
    query = select(of_email.label("job_ids")).select_from(jobs).where(jobs.c.id.in_(job_ids))
    return [row["job_ids"] for row in await db.fetch(query.order_by(jobs.c.id.desc()))]


async def first_job_of(db: Queries, account_id: str, email_id: str) -> str | None:
    first = select(jobs.c.id).join_from(emails, jobs, jobs.c.id == emails.c.job_ids[1])
    job_id: str | None = await db.fetchval(first.where(emails.c.id == email_id, jobs.c.account_id == account_id))
    return job_id


async def timeline(db: Queries, job_id: str, before_sequence: int, limit: int) -> list[Event]:
    query = select(*(job_events.c[field.name] for field in fields(Event))).where(
        job_events.c.job_id == job_id, job_events.c.sequence < before_sequence
    )
    return [Event(**row) for row in await db.fetch(query.order_by(job_events.c.sequence.desc()).limit(limit))]


async def bulk_streams(db: Queries) -> set[tuple[str, str]]:
    rows = await db.fetch(select(streams.c.account_id, streams.c.name).where(streams.c.kind == "bulk"))
    return {(row["account_id"], row["name"]) for row in rows}


async def oldest_due_by_kind(db: Database) -> dict[str, float]:
    """In seconds, for the kinds of stream that have a job due and not paused."""
    async with db.search("") as tx:
        rows = await tx.fetch(
            """
            SELECT coalesce(kind, 'transactional') AS kind, extract(epoch FROM now() - min(since))::float8 AS seconds
            FROM (
                SELECT account_id, stream AS name, min(next_attempt_at) AS since FROM jobs
                WHERE next_attempt_at <= now() GROUP BY 1, 2
            ) lane JOIN accounts ON accounts.id = lane.account_id
                LEFT JOIN streams ON (streams.account_id, streams.name) = (lane.account_id, lane.name)
            WHERE NOT accounts.paused AND streams.paused IS NOT TRUE GROUP BY 1
            """
        )
    return {row["kind"]: row["seconds"] for row in rows}


async def queue_figures(db: Database, account_id: str = "") -> Row:
    """Of one account, or of all. Reads only the indexes of unfinished jobs."""
    own, own_events = ([table.c.account_id == account_id] if account_id else [] for table in (jobs, outbox))
    paused = select(accounts.c.id).where(accounts.c.paused)
    paused_streams = select(streams.c.account_id, streams.c.name).where(streams.c.paused)
    due = (
        select(func.count().label("jobs"), func.min(jobs.c.next_attempt_at).label("since"))
        .where(jobs.c.next_attempt_at <= func.now(), jobs.c.account_id.not_in(paused), *own)
        .where(tuple_(jobs.c.account_id, jobs.c.stream).not_in(paused_streams))
        .subquery()
    )
    query = select(
        select(func.count()).where(jobs.c.next_attempt_at.is_not(None), *own).label("queued"),
        due.c.jobs.label("due"),
        cast(func.coalesce(extract("epoch", func.now() - due.c.since), 0), Float).label("oldest_due_seconds"),
        select(func.count()).where(jobs.c.status == "processing", *own).label("processing"),
        select(func.coalesce(func.sum(outbox.c.event_count), 0)).where(*own_events).label("unpublished_events"),
    )
    async with db.search("") as tx:
        await tx.execute(_BY_INDEX_ONLY)
        [figures] = await tx.fetch(query)
    return figures
