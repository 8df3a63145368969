"""Suppression's part of `sendy repair`, all in the caller's transaction.

Each entry has an id that is never used again. So the lists hold what was added and not removed, in whatever order and
however often the changes come.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from sendy.events.v1.events_pb2 import SuppressionChange
from sendy_common.db.database import Queries, Row, records
from sendy_common.delivery import SUPPRESSION_REASONS
from sendy_suppression.journal import AS_CHANGE, ENTRY

_COLUMNS = "id, account_id, address, stream, reason, job_id, created_at, removed, time"
_NOTE = f"INSERT INTO journal ({_COLUMNS}) SELECT {_COLUMNS} FROM json_populate_recordset(NULL::journal, $1) given"
_STILL_LISTED = "NOT removed AND NOT EXISTS (SELECT FROM journal gone WHERE gone.removed AND gone.id = journal.id)"


class SuppressionRepair:
    """Call `begin` before Kafka is read."""

    def __init__(self, tx: Queries) -> None:
        self._tx = tx
        self.done: Counter[str] = Counter()
        self.has_history = False
        self.newest_entry = datetime.min.replace(tzinfo=UTC)

    async def begin(self) -> None:
        # Or an entry that is removed while this runs would come back.
        await self._tx.execute("LOCK changes IN EXCLUSIVE MODE")
        await self._tx.execute(
            f"CREATE TEMPORARY TABLE journal ON COMMIT DROP AS SELECT {AS_CHANGE} FROM changes, {ENTRY}"
        )
        self.newest_entry = await self._tx.fetchval("SELECT max(created_at) FROM suppressions") or self.newest_entry

    async def take_changes(self, changes: Sequence[SuppressionChange]) -> None:
        self.has_history |= bool(changes)
        await self._tx.execute(_NOTE, records(map(_as_row, changes)))

    async def take_opt_outs(self, events: Sequence[Row]) -> None:
        """From jobs' timelines, for those that were never published here. A later removal still counts."""
        await self._tx.execute(
            f"""
            {_NOTE} WHERE NOT EXISTS (SELECT FROM causes WHERE (job_id, reason) = (given.job_id, given.reason))
                AND NOT EXISTS (
                    SELECT FROM journal
                    WHERE (address, account_id, stream) = (given.address, given.account_id, given.stream)
                        AND (removed AND time >= given.time OR (job_id, reason) = (given.job_id, given.reason)))
            """,
            records(map(_from_timeline, events)),
        )

    async def apply(self) -> None:
        tx = self._tx
        await tx.execute("ANALYZE journal")
        self.done["entries_removed"] += await tx.execute(
            """
            DELETE FROM suppressions s USING journal j
            WHERE removed AND (s.address, s.account_id, s.stream, s.id) = (j.address, j.account_id, j.stream, j.id)
            """
        ) + await tx.execute("DELETE FROM blocks USING journal WHERE removed AND blocks.id = journal.id")
        self.done["entries_added"] += await tx.execute(
            f"""
            INSERT INTO suppressions (id, account_id, address, stream, reason, job_id, created_at)
            SELECT DISTINCT ON (address, account_id, stream) id, account_id, address, stream, reason, job_id, created_at
            FROM journal WHERE reason <> 'block' AND {_STILL_LISTED}
            ORDER BY address, account_id, stream, reason = 'complaint' DESC, time
            ON CONFLICT (address, account_id, stream) DO UPDATE SET reason = excluded.reason, job_id = excluded.job_id
            WHERE excluded.reason = 'complaint' AND suppressions.reason <> 'complaint'
            """
        ) + await tx.execute(
            f"""
            INSERT INTO blocks (id, account_id, address, created_at) SELECT id, account_id, address, created_at
            FROM journal WHERE reason = 'block' AND {_STILL_LISTED} ON CONFLICT DO NOTHING
            """
        )
        await tx.execute(
            """
            INSERT INTO causes (job_id, reason) SELECT job_id, reason FROM journal
            WHERE job_id IS NOT NULL AND stream = '' ON CONFLICT DO NOTHING
            """
        )


def _as_row(change: SuppressionChange) -> Row:
    row = {name: getattr(change, name) for name in ("id", "address", "stream", "reason", "removed")}
    row |= {name: getattr(change, name) or None for name in ("account_id", "job_id")}
    return row | {name: getattr(change, name).ToDatetime(UTC) for name in ("created_at", "time")}


def _from_timeline(event: Row) -> Row:
    reason = SUPPRESSION_REASONS.get(event["type"].removeprefix("job."))
    return event | {
        "address": event["recipient_key"],
        "stream": "" if reason else event["stream"],
        "reason": reason or "unsubscribe",
        "created_at": event["time"],
        "removed": False,
    }
