"""Hands each change of the lists to intake, which publishes it. So a restore does not lose an opt-out."""

from sendy.events.v1.events_pb2 import SuppressionChange
from sendy.intake.v1.internal_journal_pb2 import RecordSuppressionChangesRequest
from sendy.intake.v1.internal_journal_pb2_grpc import JournalServiceStub
from sendy_common.db.database import Database

BATCH_CHANGES = 500
PUBLISH_SECONDS = 5
# A row of `changes`, as `SuppressionChange` has it. A block is the entry that has no reason.
AS_CHANGE = """id, account_id, address, coalesce(stream, '') AS stream, coalesce(reason, 'block') AS reason, job_id,
    created_at, removed, time"""
ENTRY = "jsonb_populate_record(NULL::suppressions, entry)"


async def publish_changes(db: Database, intake: JournalServiceStub) -> bool:
    async with db.transaction() as tx:
        rows = await tx.fetch(
            f"""
            WITH taken AS (
                DELETE FROM changes WHERE number = ANY(ARRAY(
                    SELECT number FROM changes ORDER BY number LIMIT $1 FOR UPDATE SKIP LOCKED))
                RETURNING time, removed, entry
            )
            SELECT {AS_CHANGE} FROM taken, {ENTRY}
            """,
            BATCH_CHANGES,
        )
        if rows:
            request = RecordSuppressionChangesRequest(changes=[SuppressionChange(**row) for row in rows])
            await intake.RecordSuppressionChanges(request, timeout=PUBLISH_SECONDS)
    return len(rows) == BATCH_CHANGES
