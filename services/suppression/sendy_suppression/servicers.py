"""Suppression's gRPC methods."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy.suppression.v1 import internal_pb2
from sendy.suppression.v1 import suppressions_pb2 as pb
from sendy_common import api
from sendy_common.addresses import address_key, parse_address
from sendy_common.auth import Caller
from sendy_common.database import Database, Row
from sendy_common.errors import SendyError, invalid, not_found
from sendy_common.fields import MAX_PAGE_SIZE, Page, field_id, one_line, path_id, quoted
from sendy_common.shares import Shares, Turns
from sendy_suppression import store

REASONS = api.allowed_values(pb.Suppression.DESCRIPTOR.fields_by_name["reason"])

# Counted in entries. One account can have 50 full imports waiting.
MAX_WAITING_ENTRIES = 100 * MAX_PAGE_SIZE
# An address in another script takes up to milliseconds to check, and the dispatcher's checks share this event loop.
IMPORT_SLICE_SECONDS = 0.002


class Suppressions:
    def __init__(self, db: Database) -> None:
        self.db = db
        self._waiting_imports = Shares("imports", MAX_WAITING_ENTRIES, assured=MAX_PAGE_SIZE)
        self._import_turns = Turns(1)

    async def list_suppressions(self, request: pb.ListSuppressionsRequest, caller: Caller) -> pb.SuppressionList:
        page = Page.of(request)
        search = one_line("search", request.search, 320).strip().lower()
        with suppress(SendyError):
            search = _key(search)
        async with self.db.search(caller.account_id) as tx:
            found = await store.list_entries(tx, caller.account_id, search, request.reason, page)
        rows, cursor = page.cut(found, itemgetter("id"))
        return pb.SuppressionList(data=map(_entry, rows), next_cursor=cursor)

    async def create_suppression(self, request: pb.NewSuppression, caller: Caller) -> pb.Suppression:
        await store.add_entries(self.db, caller.account_id, [_checked(request)])
        return await self.get_suppression(pb.AddressRequest(address=request.address), caller)

    async def import_suppressions(self, request: pb.ImportSuppressionsRequest, caller: Caller) -> pb.ImportResult:
        if not 1 <= len(request.entries) <= MAX_PAGE_SIZE:
            raise invalid(f"`entries` must hold 1 to {MAX_PAGE_SIZE} entries. Send a longer list in parts.")
        # A request that is padded out counts for the memory that it holds while it waits.
        cost = max(len(request.entries), caller.request_bytes // 1024)
        with self._waiting_imports.take(caller.account_id, cost):
            async with self._import_turns.of(caller.account_id):
                good, rejected = await _sort_out(request.entries)
                added = await store.add_entries(self.db, caller.account_id, good)
        return pb.ImportResult(added=added, already_listed=len(good) - added, rejected=rejected)

    async def get_suppression(self, request: pb.AddressRequest, caller: Caller) -> pb.Suppression:
        row = await store.get_entry(self.db, caller.account_id, _key(request.address))
        if row is None:
            raise not_found("suppressed address")
        return _entry(row)

    async def delete_suppression(self, request: pb.AddressRequest, caller: Caller) -> Deleted:
        if not await store.delete_entry(self.db, caller.account_id, _key(request.address)):
            raise not_found("suppressed address")
        return Deleted(deleted=True)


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
        if not await store.delete_block(self.db, path_id(request.id, "block")):
            raise not_found("block")
        return Deleted(deleted=True)


@dataclass
class Checks:
    db: Database

    async def check(self, request: internal_pb2.CheckRequest, _: Caller) -> internal_pb2.CheckResponse:
        recipients = ((each.account_id, address_key(each.address)) for each in request.recipients)
        return internal_pb2.CheckResponse(reasons=await store.check(self.db.send_path, recipients))

    async def suppress(self, request: internal_pb2.SuppressRequest, _: Caller) -> internal_pb2.SuppressResponse:
        account_id, address = request.recipient.account_id, address_key(request.recipient.address)
        await store.add_caused_entry(self.db.send_path, account_id, address, request.reason, request.job_id)
        return internal_pb2.SuppressResponse()


def _key(address: str) -> str:
    return parse_address("address", address).key


def _checked(entry: pb.NewSuppression) -> tuple[str, str]:
    reason = entry.reason or "manual"
    if reason not in REASONS:
        raise invalid(f"`reason` must be one of {', '.join(REASONS)}, not {quoted(reason)}.")
    return _key(entry.address), reason


async def _sort_out(entries: Sequence[pb.NewSuppression]) -> tuple[list[tuple[str, str]], list[pb.RejectedEntry]]:
    good, rejected = [], []
    slice_started = time.monotonic()
    for index, entry in enumerate(entries):
        try:
            good.append(_checked(entry))
        except SendyError as error:
            rejected.append(pb.RejectedEntry(index=index, message=error.message))
        if time.monotonic() - slice_started > IMPORT_SLICE_SECONDS:
            await asyncio.sleep(0)
            slice_started = time.monotonic()
    return good, rejected


def _entry(row: Row) -> pb.Suppression:
    return pb.Suppression(
        address=row["address"], reason=row["reason"], job_id=row["job_id"], created_at=row["created_at"]
    )


def _block(row: Row) -> pb.Block:
    return pb.Block(**row, all_accounts=row["account_id"] is None)
