"""Billing's gRPC methods."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter

from sendy.billing.v1 import credits_pb2 as pb
from sendy.billing.v1 import internal_pb2
from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy_billing import ledger, low_credits, store
from sendy_common.db.database import Database
from sendy_common.db.days import DayPage, day_range
from sendy_common.errors import invalid, not_found
from sendy_common.fields import LOWEST_ID, MAX_PAGE_SIZE, Page, field_id, first_id_at, one_line, path_id
from sendy_common.rpc.auth import Caller

RECOUNT_SECONDS = 25


@dataclass
class Credits:
    db: Database

    async def get_credits(self, request: pb.GetCreditsRequest, caller: Caller) -> pb.Credits:
        return pb.Credits(**await store.get_credits(self.db, caller.account_id))

    async def update_credits(self, request: pb.UpdateCreditsRequest, caller: Caller) -> pb.Credits:
        low_at = request.low_at if request.HasField("low_at") else None
        return pb.Credits(**await low_credits.set_level(self.db, caller.account_id, low_at))

    async def get_usage(self, request: pb.GetUsageRequest, caller: Caller) -> pb.Usage:
        start, end = day_range(request)
        async with self.db.search(caller.account_id) as tx:
            rows = await store.list_usage(tx, caller.account_id, start, end)
        return pb.Usage(data=[pb.DailyUsage(date=str(row["day"]), accepted=row["accepted"]) for row in rows])


@dataclass
class CreditAdmin:
    db: Database
    intake: IdentityServiceStub

    async def create_grant(self, request: pb.CreateGrantRequest, caller: Caller) -> pb.Grant:
        if not request.amount:
            raise invalid("`amount` is required, and cannot be 0.")
        reference = one_line("reference", request.reference, 256, required=True)
        account = await self.intake.FindAccount(IdRequest(id=request.account_id))
        return pb.Grant(**await ledger.grant(self.db, account.id, request.amount, reference, caller))

    async def update_account_credits(self, request: pb.UpdateAccountCreditsRequest, _: Caller) -> pb.Credits:
        account = await self.intake.FindAccount(IdRequest(id=request.account_id))
        low_at = request.low_at if request.HasField("low_at") else None
        return pb.Credits(**await low_credits.set_level(self.db, account.id, low_at))

    async def list_usage(self, request: pb.ListUsageRequest, _: Caller) -> pb.AccountUsageList:
        page = DayPage.of(request)
        account_id = field_id("account_id", request.account_id) if request.account_id else None
        async with self.db.search("") as tx:
            rows, cursor = page.cut(await store.list_all_usage(tx, account_id, page))
        data = [pb.AccountUsage(date=str(r["day"]), account_id=r["account_id"], accepted=r["accepted"]) for r in rows]
        return pb.AccountUsageList(data=data, next_cursor=cursor)

    async def list_grants(self, request: pb.ListGrantsRequest, _: Caller) -> pb.GrantList:
        page = Page.of(request)
        account = await self.intake.FindAccount(IdRequest(id=request.account_id))
        async with self.db.search("") as tx:
            rows, cursor = page.cut(await store.list_grants(tx, account.id, page), itemgetter("id"))
            balance = await store.get_credits(tx, account.id)
        grants = [pb.Grant(**row) for row in rows]
        return pb.GrantList(data=grants, next_cursor=cursor, **balance)

    async def get_grant(self, request: pb.GetGrantRequest, _: Caller) -> pb.Grant:
        row = await store.get_grant(self.db, path_id(request.account_id, "account"), path_id(request.id, "grant"))
        if row is None:
            raise not_found("grant")
        return pb.Grant(**row)

    async def list_holds(self, request: PageRequest, _: Caller) -> pb.HoldList:
        page = Page.of(request)
        async with self.db.search("") as tx:
            rows, cursor = page.cut(await store.list_holds(tx, page), itemgetter("job_id"))
        return pb.HoldList(data=[pb.Hold(**row) for row in rows], next_cursor=cursor)

    async def get_hold(self, request: IdRequest, _: Caller) -> pb.Hold:
        row = await store.get_hold(self.db, path_id(request.id, "hold"))
        if row is None:
            raise not_found("hold")
        return pb.Hold(**row)

    async def list_ledgers(self, request: PageRequest, _: Caller) -> pb.LedgerList:
        page = Page.of(request)
        async with self.db.search("", RECOUNT_SECONDS) as tx:
            rows, cursor = page.cut(await store.list_ledgers(tx, page), itemgetter("account_id"))
        return pb.LedgerList(data=[pb.Ledger(**row) for row in rows], next_cursor=cursor)


@dataclass
class Holds:
    db: Database

    async def reserve(self, request: internal_pb2.ReserveRequest, _: Caller) -> internal_pb2.ReserveResponse:
        return internal_pb2.ReserveResponse(results=await ledger.reserve(self.db, request.reservations))

    async def cancel(self, request: internal_pb2.CancelRequest, _: Caller) -> internal_pb2.CancelResponse:
        await ledger.cancel(self.db, request.reservations)
        return internal_pb2.CancelResponse()

    async def list_open_holds(self, request: internal_pb2.ListOpenHoldsRequest, _: Caller) -> pb.HoldList:
        before = first_id_at(datetime.now(UTC) - timedelta(seconds=request.older_than_seconds))
        rows = await store.list_open_holds(self.db, request.cursor or LOWEST_ID, before, MAX_PAGE_SIZE)
        cursor = rows[-1]["job_id"] if len(rows) == MAX_PAGE_SIZE else ""
        return pb.HoldList(data=[pb.Hold(**row) for row in rows], next_cursor=cursor)

    async def settle(self, request: internal_pb2.SettleRequest, _: Caller) -> internal_pb2.SettleResponse:
        await ledger.settle(self.db, request.settlements)
        return internal_pb2.SettleResponse()
