"""Suppression's gRPC methods."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.intake.v1.subscriptions_pb2_grpc import SubscriptionServiceStub
from sendy.suppression.v1 import internal_pb2
from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.errors import SendyError, bad_field, invalid, not_found
from sendy_common.fairness.quotas import Quota, Turns
from sendy_common.fields import MAX_PAGE_SIZE, Page, field_id, one_line, path_id
from sendy_common.fields.addresses import address_key, parse_address
from sendy_common.fields.streams import ALL_STREAMS, stream_name
from sendy_common.rpc import auditing
from sendy_common.rpc.auth import Caller
from sendy_suppression import new_entries, store

# Counted in entries. One account can have 50 full imports waiting.
MAX_WAITING_ENTRIES = 100 * MAX_PAGE_SIZE


class Suppressions:
    def __init__(self, db: Database, intake: SubscriptionServiceStub) -> None:
        self.db = db
        self._intake = intake
        self._waiting_imports = Quota("imports", MAX_WAITING_ENTRIES, assured=MAX_PAGE_SIZE)
        self._import_turns = Turns(1)

    async def list_suppressions(self, request: pb.ListSuppressionsRequest, caller: Caller) -> pb.SuppressionList:
        page = Page.of(request)
        search = one_line("search", request.search, 320).strip().lower()
        with suppress(SendyError):
            search = _key(search)
        stream = ALL_STREAMS if request.stream == ALL_STREAMS else _stream(request.stream)
        async with self.db.search(caller.account_id) as tx:
            found = await store.list_entries(tx, caller.account_id, search, request.reason, page, stream)
        rows, cursor = page.cut(found, itemgetter("id"))
        return pb.SuppressionList(data=map(_entry, rows), next_cursor=cursor)

    async def create_suppression(self, request: pb.NewSuppression, caller: Caller) -> pb.Suppression:
        entry = new_entries.checked(request, await self._streams_if_named(caller, [request.stream]))
        await store.add_entries(self.db, caller.account_id, [entry])
        return await self.get_suppression(pb.AddressRequest(address=request.address, stream=entry.stream), caller)

    async def import_suppressions(self, request: pb.ImportSuppressionsRequest, caller: Caller) -> pb.ImportResult:
        if not 1 <= len(request.entries) <= MAX_PAGE_SIZE:
            raise bad_field("entries", f"must hold 1 to {MAX_PAGE_SIZE} entries. Send a longer list in parts.")
        # A request that is padded out counts for the memory that it takes while it waits.
        cost = max(len(request.entries), caller.request_bytes // 1024)
        with self._waiting_imports.take(caller.account_id, cost):
            async with self._import_turns.of(caller.account_id):
                streams = await self._streams_if_named(caller, [request.stream, *(e.stream for e in request.entries)])
                default_stream = new_entries.known_stream(request.stream, streams)
                good, rejected = await new_entries.sort_out(request.entries, streams, default_stream)
                added = await store.add_entries(self.db, caller.account_id, good)
        return pb.ImportResult(added=added, already_listed=len(good) - added, rejected=rejected)

    async def get_suppression(self, request: pb.AddressRequest, caller: Caller) -> pb.Suppression:
        row = await store.get_entry(self.db, caller.account_id, _key(request.address), _stream(request.stream))
        if row is None:
            raise not_found("suppressed address")
        return _entry(row)

    async def delete_suppression(self, request: pb.AddressRequest, caller: Caller) -> Deleted:
        if not await store.delete_entry(self.db, caller.account_id, _key(request.address), _stream(request.stream)):
            raise not_found("suppressed address")
        return Deleted(deleted=True)

    async def _streams_if_named(self, caller: Caller, named: Iterable[str]) -> set[str]:
        if not any(named):
            return set()
        return set((await self._intake.ListStreamNames(IdRequest(id=caller.account_id))).names)


@dataclass
class BlockAdmin:
    db: Database
    intake: IdentityServiceStub

    async def create_block(self, request: pb.CreateBlockRequest, _: Caller) -> pb.Block:
        address = _key(request.address)
        if bool(request.account_id) == request.all_accounts:
            raise invalid("Give either `account_id` or `all_accounts: true`.")
        account_id = None
        if request.account_id:
            account_id = field_id("account_id", request.account_id)
            await self.intake.FindAccount(IdRequest(id=account_id))
        return _block(await store.add_block(self.db, address, account_id))

    async def list_blocks(self, request: pb.ListBlocksRequest, _: Caller) -> pb.BlockList:
        page = Page.of(request)
        address = request.address and _key(request.address)
        async with self.db.search("") as tx:
            found = await store.list_blocks(tx, address, page)
        rows, cursor = page.cut(found, itemgetter("id"))
        return pb.BlockList(data=map(_block, rows), next_cursor=cursor)

    async def get_block(self, request: IdRequest, _: Caller) -> pb.Block:
        row = await store.get_block(self.db, path_id(request.id, "block"))
        if row is None:
            raise not_found("block")
        return _block(row)

    async def delete_block(self, request: IdRequest, _: Caller) -> Deleted:
        block = await store.get_block(self.db, path_id(request.id, "block"))
        if not (block and await store.delete_block(self.db, block["id"])):
            raise not_found("block")
        if block["account_id"]:
            auditing.concerns(block["account_id"])
        return Deleted(deleted=True)


@dataclass
class Checks:
    db: Database

    async def check(self, request: internal_pb2.CheckRequest, _: Caller) -> internal_pb2.CheckResponse:
        recipients = ((each.account_id, address_key(each.address), each.stream) for each in request.recipients)
        return internal_pb2.CheckResponse(reasons=await store.check(self.db.send_path, recipients))

    async def suppress(self, request: internal_pb2.SuppressRequest, _: Caller) -> internal_pb2.SuppressResponse:
        account_id, address = request.recipient.account_id, address_key(request.recipient.address)
        await store.add_caused_entry(self.db.send_path, account_id, address, request.reason, request.job_id)
        return internal_pb2.SuppressResponse()

    async def get_stream_entry(self, request: internal_pb2.StreamEntryRequest, _: Caller) -> internal_pb2.StreamEntry:
        return _stream_entry(await store.get_entry(self.db, *_named(request.recipient)))

    async def add_unsubscribe(self, request: internal_pb2.StreamEntryRequest, _: Caller) -> internal_pb2.StreamEntry:
        return _stream_entry(await store.add_unsubscribe(self.db, *_named(request.recipient), request.job_id))

    async def remove_unsubscribe(
        self, request: internal_pb2.StreamEntryRequest, caller: Caller
    ) -> internal_pb2.StreamEntry:
        await store.delete_entry(self.db, *_named(request.recipient), reason="unsubscribe")
        return await self.get_stream_entry(request, caller)

    async def erase_account(self, request: IdRequest, _: Caller) -> internal_pb2.EraseAccountResponse:
        has_more = await store.erase_some(self.db, field_id("id", request.id), MAX_PAGE_SIZE)
        return internal_pb2.EraseAccountResponse(has_more=has_more)


def _key(address: str) -> str:
    return parse_address("address", address).key


def _stream(given: str) -> str:
    return given and stream_name("stream", given)


def _named(recipient: internal_pb2.Recipient) -> tuple[str, str, str]:
    return recipient.account_id, address_key(recipient.address), stream_name("stream", recipient.stream)


def _entry(row: Row) -> pb.Suppression:
    return pb.Suppression(**{name: value for name, value in row.items() if name != "id"})


def _stream_entry(row: Row | None) -> internal_pb2.StreamEntry:
    if row is None:
        return internal_pb2.StreamEntry()
    return internal_pb2.StreamEntry(id=row["id"], reason=row["reason"], job_id=row["job_id"])


def _block(row: Row) -> pb.Block:
    return pb.Block(**row, all_accounts=row["account_id"] is None)
