"""The gRPC methods that list the audit log."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from sendy.intake.v1 import audit_log_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.fields import HIGHEST_ID, Page, field_id, moment, one_line
from sendy_common.rpc.auth import Caller
from sendy_intake.audit_log import store

MAX_FILTER_LENGTH = 300
MAX_ENTRIES_OF_A_LEAK = 100


async def what_keys_did(db: Database, account_id: str, key_ids: Sequence[str]) -> list[pb.AuditEntry]:
    rows = await store.list_page(db, Page(HIGHEST_ID, MAX_ENTRIES_OF_A_LEAK), account_id, actors=key_ids)
    return [pb.AuditEntry(**row) for row in rows[:MAX_ENTRIES_OF_A_LEAK]]


@dataclass
class AuditLog:
    db: Database

    async def list_audit_entries(self, request: pb.ListAuditEntriesRequest, caller: Caller) -> pb.AuditEntryList:
        page = Page.of(request)
        actor, action, target = (
            one_line(name, getattr(request, name).strip(), MAX_FILTER_LENGTH) for name in ("actor", "action", "target")
        )
        account_id = caller.account_id or (request.account_id and field_id("account_id", request.account_id.strip()))
        async with self.db.search(caller.account_id) as tx:
            found = await store.list_page(
                tx,
                page,
                account_id,
                actors=[actor.lower()] if actor else [],
                action=action.lower(),
                target=target,
                after=moment("after", request.after) if request.HasField("after") else None,
                before=moment("before", request.before) if request.HasField("before") else None,
            )
        rows, cursor = page.cut(found, itemgetter("id"))
        own: Row = {"account_ids": [caller.account_id]} if caller.account_id else {}
        return pb.AuditEntryList(data=[pb.AuditEntry(**row | own) for row in rows], next_cursor=cursor)

    list_all_audit_entries = list_audit_entries
