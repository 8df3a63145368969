"""Keeps the events that failed through their own fault, and lets the operator run them again."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from operator import itemgetter
from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.message import DecodeError
from prometheus_client import Gauge
from sqlalchemy import Column, LargeBinary, MetaData, Table, Text, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy.common.v1.types_pb2 import Deleted, IdRequest, PageRequest
from sendy.events.v1 import set_aside_pb2 as pb
from sendy.events.v1.events_pb2 import JobEvent
from sendy_common.db.column_types import Id, Time
from sendy_common.db.database import Database, Row
from sendy_common.errors import is_outage, not_found
from sendy_common.events.topics import BadEvent
from sendy_common.fields import Page, new_id, path_id, storable
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.process import Process
from sendy_common.runtime.chores import SET_ASIDE
from sendy_common.runtime.logs import log

KEPT = Gauge("sendy_set_aside_events", "Events that wait for the operator to retry or discard them.", ["by"])

INSERT_ROWS = 100
MAX_LABEL_LENGTH = 100


def declare_table(metadata: MetaData) -> Table:
    return Table(
        "set_aside_events",
        metadata,
        Column("id", Id, primary_key=True),
        Column("payload", LargeBinary, nullable=False),
        Column("payload_sha256", LargeBinary, nullable=False, unique=True),  # an event may come more than once
        Column("reason", Text, nullable=False),
        # Text, since a bad event's ids need not be ids.
        Column("event_id", Text, nullable=False),
        Column("event_type", Text, nullable=False),
        Column("job_id", Text, nullable=False),
        Column("account_id", Text, nullable=False),
        Column("created_at", Time, nullable=False, server_default=func.now()),
    )


class SetAside:
    """One service's store of such events, and the servicer for it. `run_again` must be safe to repeat."""

    def __init__(self, service: str, db: Database, table: Table, run_again: Callable[[bytes], Awaitable[None]]) -> None:
        self._service = service
        self._db = db
        self._table = table
        self._run_again = run_again
        self._listed = [column for column in table.c if not column.name.startswith("payload")]
        self._by = "relay" if service == "intake" else service
        self._added = SET_ASIDE.labels(self._by)

    def start(self, process: Process, file: FileDescriptor) -> None:
        # Each service has its own name for the same methods.
        servicers: dict[str, Any] = dict.fromkeys(file.services_by_name, self)
        process.serve(file, **servicers)
        process.chore("set-aside", self._measure, every_seconds=15)

    async def keep(self, events: Sequence[BadEvent]) -> None:
        table = self._table
        for start in range(0, len(events), INSERT_ROWS):
            rows = [_row(event) for event in events[start : start + INSERT_ROWS]]
            adding = insert(table).values(rows).on_conflict_do_nothing()
            for row in await self._db.fetch(adding.returning(table.c.id, table.c.job_id, table.c.reason)):
                self._added.inc()
                log.error("event set aside", **row)

    async def list_set_aside_events(self, request: PageRequest, _: Caller) -> pb.SetAsideEventList:
        page, ids = Page.of(request), self._table.c.id
        async with self._db.search("") as tx:
            found = await tx.fetch(
                select(*self._listed).where(ids < page.before).order_by(ids.desc()).limit(page.fetch)
            )
        rows, cursor = page.cut(found, itemgetter("id"))
        return pb.SetAsideEventList(data=map(self._shown, rows), next_cursor=cursor)

    async def get_set_aside_event(self, request: IdRequest, _: Caller) -> pb.SetAsideEvent:
        this_one = self._table.c.id == path_id(request.id, "event")
        row = await self._db.fetchrow(select(*self._listed, self._table.c.payload).where(this_one))
        if row is None:
            raise not_found("event")
        return self._shown(row)

    async def retry_set_aside_event(self, request: IdRequest, caller: Caller) -> pb.RetryResult:
        kept = await self.get_set_aside_event(request, caller)
        try:
            await self._run_again(kept.payload)
        except Exception as error:
            if is_outage(error):
                raise
            reason = storable(str(error))
            await self._db.execute(update(self._table).where(self._table.c.id == kept.id).values(reason=reason))
            return pb.RetryResult(succeeded=False, reason=reason)
        await self._forget(kept.id)
        return pb.RetryResult(succeeded=True)

    async def delete_set_aside_event(self, request: IdRequest, _: Caller) -> Deleted:
        if not await self._forget(path_id(request.id, "event")):
            raise not_found("event")
        return Deleted(deleted=True)

    async def _forget(self, kept_id: str) -> bool:
        return await self._db.execute(delete(self._table).where(self._table.c.id == kept_id)) > 0

    async def _measure(self) -> None:
        KEPT.labels(self._by).set(await self._db.fetchval(select(func.count()).select_from(self._table)))

    def _shown(self, row: Row) -> pb.SetAsideEvent:
        return pb.SetAsideEvent(service=self._service, **row)


def _row(bad: BadEvent) -> Row:
    try:
        event = JobEvent.FromString(bad.payload)
    except DecodeError:
        event = JobEvent()
    labels = {"event_id": event.id, "event_type": event.type, "job_id": event.job_id, "account_id": event.account_id}
    return {
        "id": new_id(),
        "payload": bad.payload,
        "payload_sha256": hashlib.sha256(bad.payload).digest(),
        "reason": storable(bad.reason),
        **{name: storable(text, MAX_LABEL_LENGTH) for name, text in labels.items()},
    }
