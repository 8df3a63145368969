"""Adds up the changes to the figures, and pauses the accounts that those take over a limit."""

from dataclasses import dataclass
from functools import partial

from prometheus_client import Gauge

from sendy_common.db.database import Database, Row
from sendy_common.rpc.process import Process
from sendy_common.runtime.logs import log
from sendy_intake.accounts.pausing import pause
from sendy_intake.figures import rates_store, store

PAUSED = Gauge("sendy_auto_paused", "1 for an account that was paused automatically and still is.", ["account_id"])

# Reads add what is not yet folded, so only the automatic pause needs the totals soon.
FOLD_SECONDS = 10
FOLD_SECONDS_WITH_LIMITS = 2
MAX_MEASURED = 100


@dataclass
class Counting:
    db: Database
    max_bounce_rate: float | None = None
    max_complaint_rate: float | None = None

    @property
    def _has_limits(self) -> bool:
        return bool(self.max_bounce_rate or self.max_complaint_rate)

    def start(self, process: Process) -> None:
        process.chore("figures", self.run_once, FOLD_SECONDS_WITH_LIMITS if self._has_limits else FOLD_SECONDS)
        process.chore("auto-paused", self.measure, every_seconds=15)
        process.chore("prune-rates", partial(rates_store.delete_old, self.db), every_seconds=3600)

    async def run_once(self) -> bool:
        if not await store.has_changes(self.db):
            return False
        # One transaction, so that a crash cannot count a bounce and miss its pause.
        async with self.db.transaction() as tx:
            changes, account_ids = await store.fold(tx)
            if account_ids and self._has_limits:
                for recent in await rates_store.find_running_with_enough_jobs(tx, account_ids):
                    reason = self._reason_to_pause(recent)
                    if reason and await pause(tx, recent["account_id"], reason, None):
                        log.warning("pausing an account", account_id=recent["account_id"], reason=reason)
        return changes == store.FOLD_ROWS

    def _reason_to_pause(self, recent: Row) -> str | None:
        for kind, count, limit in (
            ("bounce", recent["bounced"], self.max_bounce_rate),
            ("complaint", recent["complained"], self.max_complaint_rate),
        ):
            if limit and count / recent["jobs"] > limit:
                return (
                    f"Paused automatically: its {kind} rate passed {limit * 100:g}%, "
                    f"with {count} of {recent['jobs']} recent jobs."
                )
        return None

    async def measure(self) -> None:
        account_ids = await rates_store.list_auto_paused(self.db, MAX_MEASURED)
        PAUSED.clear()
        for account_id in account_ids:
            PAUSED.labels(account_id).set(1)
