"""What a repair has done so far, and what that means for the balances."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from sendy_common.db.database import Queries, Row
from sendy_intake.accounts import store as account_store
from sendy_intake.repair import store

REVIVED_NAME = "Brought back by a repair"


class Books:
    def __init__(self, tx: Queries) -> None:
        self.tx = tx
        self.done: Counter[str] = Counter()
        self.taken: Counter[str] = Counter()  # credits, by account
        self._granted: Counter[str] = Counter()
        self._accounts: set[str] = set()

    async def ensure_accounts(self, account_ids: Iterable[str]) -> None:
        """One that was made since comes back with no keys or domains, so that its jobs and credits have an owner."""
        for account_id in set(account_ids) - self._accounts:
            if not await account_store.exists(self.tx, account_id):
                await account_store.add_account(self.tx, REVIVED_NAME, account_id)
                self.done["accounts_revived"] += 1
            self._accounts.add(account_id)

    async def add_grants(self, grants: Sequence[Row]) -> None:
        await self.ensure_accounts(grant["account_id"] for grant in grants)
        for grant in await store.add_grants(self.tx, grants):
            self._granted[grant["account_id"]] += grant["amount"]
            self.done["grants"] += 1

    async def settle(self) -> None:
        reference = f"lent at the repair of {datetime.now(UTC).isoformat(timespec='milliseconds')}"
        self.done["loans"] += await store.settle(self.tx, self._granted, self.taken, reference)
