"""Billing's gRPC methods."""

from dataclasses import dataclass
from operator import attrgetter, itemgetter

from sendy.billing.v1 import credits_pb2 as pb
from sendy.common.v1.types_pb2 import IdRequest, PageRequest
from sendy.intake.v1.internal_pb2_grpc import IdentityServiceStub
from sendy_billing import charge_store, grant_store
from sendy_billing.books import Books
from sendy_billing.granting import Granting
from sendy_common.db.database import Database
from sendy_common.db.days import DayPage, day_of_cursor, day_range
from sendy_common.errors import bad_field, not_found
from sendy_common.fields import Page, field_id, one_line, path_id
from sendy_common.rpc.auth import Caller

RECOUNT_SECONDS = 25


@dataclass
class Credits:
    db: Database
    books: Books

    async def get_credits(self, request: pb.GetCreditsRequest, caller: Caller) -> pb.Credits:
        return pb.Credits(**await self.books.credits(caller.account_id))

    async def update_credits(self, request: pb.UpdateCreditsRequest, caller: Caller) -> pb.Credits:
        low_at = request.low_at if request.HasField("low_at") else None
        return pb.Credits(**await self.books.set_low_level(caller.account_id, low_at))

    async def get_usage(self, request: pb.GetUsageRequest, caller: Caller) -> pb.Usage:
        start, end = day_range(request)
        async with self.db.search(caller.account_id) as tx:
            rows = await charge_store.list_usage(tx, caller.account_id, start, end)
        return pb.Usage(data=[pb.DailyUsage(date=str(row["day"]), accepted=row["accepted"]) for row in rows])


@dataclass
class CreditAdmin:
    db: Database
    books: Books
    granting: Granting
    intake: IdentityServiceStub

    async def create_grant(self, request: pb.CreateGrantRequest, _: Caller) -> pb.Grant:
        if not request.amount:
            raise bad_field("amount", "is required, and cannot be 0.")
        reference = one_line("reference", request.reference, 256, required=True)
        account = await self.intake.FindAccount(IdRequest(id=request.account_id))
        return pb.Grant(**await self.granting.grant(account.id, request.amount, reference))

    async def update_account_credits(self, request: pb.UpdateAccountCreditsRequest, _: Caller) -> pb.Credits:
        account = await self.intake.FindAccount(IdRequest(id=request.account_id))
        low_at = request.low_at if request.HasField("low_at") else None
        return pb.Credits(**await self.books.set_low_level(account.id, low_at))

    async def list_usage(self, request: pb.ListUsageRequest, _: Caller) -> pb.AccountUsageList:
        page = DayPage.of(request)
        account_id = field_id("account_id", request.account_id) if request.account_id else None
        async with self.db.search("") as tx:
            rows, cursor = page.cut(await charge_store.list_all_usage(tx, account_id, page))
        data = [pb.AccountUsage(date=str(r["day"]), account_id=r["account_id"], accepted=r["accepted"]) for r in rows]
        return pb.AccountUsageList(data=data, next_cursor=cursor)

    async def list_grants(self, request: pb.ListGrantsRequest, _: Caller) -> pb.GrantList:
        page = Page.of(request)
        account = await self.intake.FindAccount(IdRequest(id=request.account_id))
        async with self.db.search("") as tx:
            rows, cursor = page.cut(await grant_store.list_page(tx, account.id, page), itemgetter("id"))
        grants = [pb.Grant(**row) for row in rows]
        return pb.GrantList(data=grants, next_cursor=cursor, **await self.books.credits(account.id))

    async def get_grant(self, request: pb.GetGrantRequest, _: Caller) -> pb.Grant:
        row = await grant_store.get(self.db, path_id(request.account_id, "account"), path_id(request.id, "grant"))
        if row is None:
            raise not_found("grant")
        return pb.Grant(**row)

    async def list_holds(self, request: PageRequest, _: Caller) -> pb.HoldList:
        page = Page.of(request)
        found = [hold for hold in await self.books.holds(page.before, page.fetch + 1) if hold.job_id != page.before]
        holds, cursor = page.cut(found, attrgetter("job_id"))
        return pb.HoldList(data=holds, next_cursor=cursor)

    async def get_hold(self, request: IdRequest, _: Caller) -> pb.Hold:
        job_id = path_id(request.id, "hold")
        for hold in await self.books.holds(job_id, 1):
            if hold.job_id == job_id:
                return hold
        raise not_found("hold")

    async def list_ledgers(self, request: PageRequest, _: Caller) -> pb.LedgerList:
        return await self.books.ledgers(request.limit, request.cursor)

    async def list_usage_differences(self, request: PageRequest, _: Caller) -> pb.UsageDifferenceList:
        async with self.db.search("", RECOUNT_SECONDS) as tx:
            day = await charge_store.last_day_before(tx, day_of_cursor(request.cursor))
            rows = await charge_store.list_missing_usage(tx, day) if day else []
        data = [pb.UsageDifference(date=str(day), **row) for row in rows]
        return pb.UsageDifferenceList(data=data, next_cursor=str(day or ""))
