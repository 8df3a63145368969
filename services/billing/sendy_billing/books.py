"""Balances and holds as callers see them, from intake's side of the books and billing's."""

from dataclasses import dataclass

from prometheus_client import Gauge

from sendy.billing.v1 import credits_pb2 as pb
from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import internal_credits_pb2 as intake_pb
from sendy.intake.v1.internal_credits_pb2_grpc import BalanceServiceStub
from sendy_billing import charge_store, grant_store
from sendy_common.db.database import Database, Row
from sendy_common.errors import bad_field

RECOUNT_SECONDS = 28

LOW = Gauge("sendy_low_credits_available", "The credits of an account that is under its `low_at`.", ["account_id"])
OLDEST_HOLD = Gauge("sendy_oldest_open_hold_seconds", "Age of the oldest credit that is still held.")


@dataclass
class Books:
    db: Database
    intake: BalanceServiceStub

    async def credits(self, account_id: str) -> Row:
        # In this order, so that every job that has been charged is among those that took a credit.
        used = (await charge_store.used(self.db, [account_id]))[account_id]
        balance = await self.intake.GetBalance(IdRequest(id=account_id))
        low_at = balance.low_at if balance.HasField("low_at") else None
        return {"available": _available(balance), "reserved": max(0, balance.taken - used), "low_at": low_at}

    async def set_low_level(self, account_id: str, low_at: int | None) -> Row:
        if low_at is None or low_at < 0:
            raise bad_field("low_at", "is required: a number of credits, or 0 for no warning.")
        await self.intake.SetLowLevel(intake_pb.SetLowLevelRequest(account_id=account_id, low_at=low_at))
        return await self.credits(account_id)

    async def holds(self, highest_id: str, limit: int) -> list[pb.Hold]:
        """Newest first. A charge shows even if intake has lost its job, so that the audit finds it."""
        jobs = await self.intake.ListJobStates(intake_pb.ListJobStatesRequest(highest_id=highest_id, limit=limit))
        holds = {
            job.id: pb.Hold(
                job_id=job.id,
                account_id=job.account_id,
                state="released" if job.status == "failed" else "held",
                created_at=job.created_at,
            )
            for job in jobs.data
        }
        for charge in await charge_store.list_newest(self.db, highest_id, limit):
            hold = holds.setdefault(charge["job_id"], pb.Hold(**charge))
            hold.account_id, hold.state = charge["account_id"], "charged"
        return [holds[job_id] for job_id in sorted(holds, reverse=True)[:limit]]

    async def ledgers(self, limit: int, cursor: str) -> pb.LedgerList:
        request = intake_pb.ListBalancesRequest(limit=limit, cursor=cursor, recount=True)
        page = await self.intake.ListBalances(request, timeout=RECOUNT_SECONDS)
        account_ids = [each.account_id for each in page.data]
        granted, used = await grant_store.totals(self.db, account_ids), await charge_store.used(self.db, account_ids)
        ledgers = (_ledger(each, granted[each.account_id], used[each.account_id]) for each in page.data)
        return pb.LedgerList(data=ledgers, next_cursor=page.next_cursor)

    async def measure(self) -> None:
        figures = await self.intake.GetBalanceFigures(intake_pb.GetBalanceFiguresRequest())
        OLDEST_HOLD.set(figures.oldest_open_seconds)
        LOW.clear()
        for balance in figures.low:
            LOW.labels(balance.account_id).set(_available(balance))


def _available(balance: intake_pb.Balance) -> int:
    return balance.granted - balance.taken


def _ledger(balance: intake_pb.Balance, granted: int, used: int) -> pb.Ledger:
    return pb.Ledger(
        account_id=balance.account_id,
        available=_available(balance),
        reserved=balance.taken - used,
        held_holds=balance.recounted - used,
        granted=granted,
        used=used,
        charged_holds=used,
        usage=used,
    )
