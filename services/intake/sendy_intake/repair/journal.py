"""Publishes suppression's changes, so that a repair can find them in Kafka."""

from collections import defaultdict
from dataclasses import dataclass

from sendy.intake.v1 import internal_journal_pb2 as pb
from sendy_common.db.database import Database
from sendy_common.fields import LOWEST_ID
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events


@dataclass
class Journal:
    db: Database

    async def record_suppression_changes(
        self, request: pb.RecordSuppressionChangesRequest, _: Caller
    ) -> pb.RecordSuppressionChangesResponse:
        by_account = defaultdict(list)
        for change in request.changes:
            by_account[change.account_id or LOWEST_ID].append(change)
        async with self.db.transaction() as tx:
            for account_id, changes in by_account.items():
                await account_events.record(tx, "suppressions.changed", account_id, None, suppression_changes=changes)
        return pb.RecordSuppressionChangesResponse()
