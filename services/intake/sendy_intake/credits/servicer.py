"""The gRPC methods that billing calls."""

from dataclasses import dataclass
from datetime import UTC, date
from operator import itemgetter

from sqlalchemy import func, select

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import internal_credits_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.fields import Page
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.credits import store
from sendy_intake.credits.warning import warn_if_fallen

MAX_MEASURED = 100
RECOUNT_SECONDS = 25
_OPERATOR = Caller()


@dataclass
class Balances:
    db: Database

    async def apply_grant(self, request: pb.AppliedGrant, _: Caller) -> pb.ApplyGrantResponse:
        account_id, amount = request.account_id, request.amount
        grant = {"id": request.id, "account_id": account_id, "amount": amount, "reference": request.reference}
        async with self.db.transaction() as tx:
            before = await store.get(tx, account_id, lock=True)
            available = store.available_in(before)
            if await store.was_refused(tx, request.id):
                return pb.ApplyGrantResponse(available=available)
            if earlier := await store.find_grant(tx, account_id, request.reference):
                return pb.ApplyGrantResponse(grant=pb.AppliedGrant(**earlier), available=available)
            refused = available + amount < 0
            await store.add_grant(tx, grant | {"created_at": request.created_at.ToDatetime(UTC)}, refused=refused)
            if refused:
                return pb.ApplyGrantResponse(available=available)
            facts = {"grant_id": request.id, "amount": amount, "reference": request.reference}
            await account_events.record(
                tx, "credits.granted", account_id, _OPERATOR, available=available + amount, **facts
            )
            await warn_if_fallen(tx, before, -amount, _OPERATOR)
        return pb.ApplyGrantResponse(grant=request, available=available + amount)

    async def list_applied_grants(self, request: IdRequest, _: Caller) -> pb.AppliedGrantList:
        return pb.AppliedGrantList(
            data=[pb.AppliedGrant(**row) for row in await store.list_grants(self.db, request.id)]
        )

    async def get_balance(self, request: IdRequest, _: Caller) -> pb.Balance:
        return _balance(await store.get(self.db, request.id))

    async def set_low_level(self, request: pb.SetLowLevelRequest, _: Caller) -> pb.Balance:
        await store.set_low_level(self.db, request.account_id, request.low_at or None)
        return _balance(await store.get(self.db, request.account_id))

    async def list_balances(self, request: pb.ListBalancesRequest, _: Caller) -> pb.BalanceList:
        page = Page.of(request)
        async with self.db.search("", RECOUNT_SECONDS) as tx:
            rows, cursor = page.cut(await store.list_page(tx, page, recount=request.recount), itemgetter("account_id"))
        return pb.BalanceList(data=map(_balance, rows), next_cursor=cursor)

    async def get_balance_figures(self, request: pb.GetBalanceFiguresRequest, _: Caller) -> pb.BalanceFigures:
        low = map(_balance, await store.list_low(self.db, MAX_MEASURED))
        return pb.BalanceFigures(low=low, oldest_open_seconds=await store.oldest_open_seconds(self.db))

    async def list_job_states(self, request: pb.ListJobStatesRequest, _: Caller) -> pb.JobStateList:
        return _jobs(await store.list_jobs(self.db, request.highest_id, request.limit))

    async def count_accepted(self, request: pb.CountAcceptedRequest, _: Caller) -> pb.AcceptedCounts:
        by_day = await store.count_accepted(self.db, date.fromisoformat(request.start))
        return pb.AcceptedCounts(by_day=by_day, counted_at=await self.db.fetchval(select(func.now())))

    async def list_accepted(self, request: pb.ListAcceptedRequest, _: Caller) -> pb.JobStateList:
        after = request.after_ended_at.ToDatetime(UTC), request.after_id
        return _jobs(await store.list_accepted(self.db, after, request.until.ToDatetime(UTC)))


def _balance(row: Row) -> pb.Balance:
    store.available_in(row)  # which refuses one that is not ready
    return pb.Balance(**row)


def _jobs(rows: list[Row]) -> pb.JobStateList:
    return pb.JobStateList(data=[pb.JobState(**row) for row in rows])
