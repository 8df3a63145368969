"""Grants: each is stored here, handed to intake, and answered once intake has it."""

from dataclasses import dataclass
from datetime import UTC, timedelta

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.internal_credits_pb2 import AppliedGrant, ApplyGrantResponse, ListBalancesRequest
from sendy.intake.v1.internal_credits_pb2_grpc import BalanceServiceStub
from sendy_billing import charge_store, grant_store
from sendy_common.db.database import Database, Row
from sendy_common.errors import SendyError, bad_field, is_outage
from sendy_common.fields import MAX_PAGE_SIZE
from sendy_common.runtime.logs import log

# Balances are 32-bit on the wire, because JSON prints wider integers as text.
MAX_BALANCE = 2**31 - 1
LEFT_TO_THE_CALLER = timedelta(seconds=2)


@dataclass
class Granting:
    db: Database
    intake: BalanceServiceStub

    async def grant(self, account_id: str, amount: int, reference: str) -> Row:
        async with self.db.transaction() as tx:
            await grant_store.lock_account(tx, account_id)
            earlier = await grant_store.find(tx, account_id, reference)
            if not earlier:
                granted = await grant_store.totals(tx, [account_id], with_pending_top_ups=True)
                if granted[account_id] - (await charge_store.used(tx, [account_id]))[account_id] + amount > MAX_BALANCE:
                    raise bad_field("amount", f"would take the balance over {MAX_BALANCE}. Grant less.")
            offered = earlier or await grant_store.add_pending(tx, account_id, amount, reference)
        answer = await self._hand_over(offered)
        if not answer.HasField("grant"):
            if offered["amount"] != amount:  # a take-back that was cut short had the reference, and has now freed it
                return await self.grant(account_id, amount, reference)
            message = f"`amount` takes back more than the {answer.available} credits that are available."
            raise SendyError("insufficient_credits", message)
        if answer.grant.amount != amount:
            message = f"This `reference` was used for an amount of {answer.grant.amount}. Use a new reference."
            raise SendyError("idempotency_conflict", message)
        return _as_row(answer.grant) | {"replayed": bool(earlier) or answer.grant.id != offered["id"]}

    async def finish_pending(self) -> None:
        for grant in await grant_store.list_pending(self.db, LEFT_TO_THE_CALLER):
            await self._offer(grant)

    async def match_intake(self) -> None:
        """After a restore, either database may lack grants that the other has."""
        request = ListBalancesRequest(limit=MAX_PAGE_SIZE)
        while True:
            page = await self.intake.ListBalances(request)
            granted = await grant_store.totals(self.db, [each.account_id for each in page.data])
            for balance in page.data:
                if balance.granted != granted[balance.account_id]:
                    await self._match_account(balance.account_id)
            if not page.next_cursor:
                return
            request.cursor = page.next_cursor

    async def _match_account(self, account_id: str) -> None:
        ours = {grant["reference"]: grant for grant in await grant_store.list_all(self.db, account_id)}
        for theirs in (await self.intake.ListAppliedGrants(IdRequest(id=account_id))).data:
            if not ours.pop(theirs.reference, None):
                await grant_store.save_applied(self.db, _as_row(theirs))
        for grant in ours.values():
            await self._offer(grant)

    async def _offer(self, grant: Row) -> None:
        try:
            await self._hand_over(grant)
        except Exception as error:
            if is_outage(error):
                raise
            log.warning("intake has no account for a grant", grant_id=grant["id"], account_id=grant["account_id"])
            await grant_store.delete_pending(self.db, grant["id"])

    async def _hand_over(self, grant: Row) -> ApplyGrantResponse:
        answer = await self.intake.ApplyGrant(AppliedGrant(**grant))
        if answer.HasField("grant"):
            await grant_store.save_applied(self.db, _as_row(answer.grant))
        else:
            await grant_store.delete_pending(self.db, grant["id"])
        return answer


def _as_row(grant: AppliedGrant) -> Row:
    row = {name: getattr(grant, name) for name in ("id", "account_id", "amount", "reference")}
    return row | {"created_at": grant.created_at.ToDatetime(UTC)}
