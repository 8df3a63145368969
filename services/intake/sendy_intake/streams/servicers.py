"""The gRPC methods on streams."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from sendy.common.v1.types_pb2 import Deleted, PageRequest
from sendy.intake.v1 import streams_pb2 as pb
from sendy_common.db.database import Database
from sendy_common.errors import SendyError, bad_field, invalid
from sendy_common.fields import Page, one_line
from sendy_common.fields.streams import DEFAULT_STREAM, stream_name
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.creations import creation
from sendy_intake.streams import journal, store

MAX_STREAMS = 100
MAX_TITLE_LENGTH = 100

_TRACKING = ("track_opens", "track_clicks")


@dataclass
class Streams:
    db: Database
    has_public_url: bool

    async def create_stream(self, request: pb.CreateStreamRequest, caller: Caller) -> pb.Stream:
        name, kind = stream_name("name", request.name), request.kind or "transactional"
        self._check_kind(kind)
        new = creation(request, caller)
        settings = {"id": new.id, "title": _title(request.title)} | self._tracking(request)
        await store.ensure_default(self.db, caller.account_id)
        async with self.db.transaction() as tx:
            count = await store.lock_and_count(tx, caller.account_id)
            if made_before := await store.find_by_id(tx, caller.account_id, new.id):
                return pb.Stream(**made_before)
            if count >= MAX_STREAMS:
                raise invalid(f"An account may have {MAX_STREAMS} streams. Delete one first.")
            row = await store.add(tx, caller.account_id, name, kind, request.viewable, **settings)
            if row is None:
                raise SendyError("already_exists", f"The account already has a stream named `{name}`.")
            await journal.announce(tx, caller, name, row)
        return pb.Stream(**row)

    async def list_streams(self, request: PageRequest, caller: Caller) -> pb.StreamList:
        page = Page.of(request)
        await store.ensure_default(self.db, caller.account_id)
        rows, cursor = page.cut(await store.list_page(self.db, caller.account_id, page), itemgetter("id"))
        for row in rows:
            del row["id"]
        return pb.StreamList(data=[pb.Stream(**row) for row in rows], next_cursor=cursor)

    async def get_stream(self, request: pb.StreamRequest, caller: Caller) -> pb.Stream:
        await store.ensure_default(self.db, caller.account_id)
        return pb.Stream(**await store.get(self.db, caller.account_id, request.name))

    async def update_stream(self, request: pb.UpdateStreamRequest, caller: Caller) -> pb.Stream:
        changes: dict[str, Any] = {"viewable": request.viewable} if request.HasField("viewable") else {}
        if request.HasField("paused"):
            changes["paused"] = request.paused
        if request.HasField("title"):
            changes["title"] = _title(request.title)
        changes |= self._tracking(request)
        if request.kind:
            if request.kind == "bulk" and request.name.lower() == DEFAULT_STREAM:
                raise invalid("The stream `default` is always transactional. Make another for bulk mail.")
            self._check_kind(request.kind)
            changes["kind"] = request.kind
        if not changes:
            raise invalid("The update is empty. Give a setting such as `kind` or `viewable`.")
        await store.ensure_default(self.db, caller.account_id)
        async with self.db.transaction() as tx:
            row = await store.change(tx, caller.account_id, request.name, changes)
            await journal.announce(tx, caller, row["name"], row)
        return pb.Stream(**row)

    async def delete_stream(self, request: pb.StreamRequest, caller: Caller) -> Deleted:
        name = request.name.lower()
        if name == DEFAULT_STREAM:
            raise invalid("The stream `default` cannot be deleted, since mail that names no stream goes there.")
        async with self.db.transaction() as tx:
            await store.remove(tx, caller.account_id, name)
            if await store.has_unfinished_jobs(tx, caller.account_id, name):
                raise invalid(f"The stream `{name}` has queued jobs. Wait for them or cancel them, then delete it.")
            await journal.announce(tx, caller, name, None)
        return Deleted(deleted=True)

    def _tracking(self, request: pb.CreateStreamRequest | pb.UpdateStreamRequest) -> dict[str, Any]:
        given = {field.name: value for field, value in request.ListFields() if field.name in _TRACKING}
        if any(given.values()) and not self.has_public_url:
            raise invalid(
                "`track_opens` and `track_clicks` need an address for their links. "
                "Ask the operator to set SENDY_PUBLIC_URL."
            )
        return given

    def _check_kind(self, kind: str) -> None:
        if kind == "bulk" and not self.has_public_url:
            raise bad_field(
                "kind",
                "cannot be `bulk` here, since its unsubscribe links need an address. "
                "Ask the operator to set SENDY_PUBLIC_URL.",
            )


def _title(given: str) -> str:
    return one_line("title", given.strip(), MAX_TITLE_LENGTH)
