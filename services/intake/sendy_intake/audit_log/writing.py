"""Takes entries from all services, and deletes those that are past their retention."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sendy.intake.v1.audit_log_pb2 import AuditEntry, AuditEntryList
from sendy.intake.v1.internal_people_pb2 import AuditWritten
from sendy_common.db.database import Database
from sendy_common.rpc.auditing import MAX_REFUSED_CLIENTS
from sendy_common.rpc.auth import Caller
from sendy_intake.audit_log import store

PRUNE_ROWS = 2000


@dataclass
class AuditWriting:
    """Intake calls these itself, with no caller."""

    db: Database

    async def open_entry(self, request: AuditEntry, _: Caller | None = None) -> AuditEntry:
        request.id = await store.add(self.db, request, "unknown")
        return request

    async def close_entry(self, request: AuditEntry, _: Caller | None = None) -> AuditWritten:
        if request.outcome == "refused":
            await store.drop_open(self.db, request.id)
        else:
            await store.close(self.db, request)
        return AuditWritten()

    async def count_refusals(self, request: AuditEntryList, _: Caller | None = None) -> AuditWritten:
        hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
        async with self.db.transaction() as tx:
            counted = await store.lock_refusals(tx, hour)
            for entry in request.data:
                entry.action, entry.actor_type, entry.actor = "SignIn", "unknown", entry.actor or "unknown"
                if (entry.target, entry.ip, entry.actor) not in counted and len(counted) >= MAX_REFUSED_CLIENTS:
                    entry.ip, entry.actor = "", "unknown"
                counted.add((entry.target, entry.ip, entry.actor))
                await store.count_refusal(tx, hour, entry)
        return AuditWritten()

    async def prune(self, days: float) -> bool:
        """One step. True if more is left."""
        cutoff = datetime.now(UTC) - timedelta(days=days)
        return await store.delete_some_older(self.db, cutoff, PRUNE_ROWS) == PRUNE_ROWS
