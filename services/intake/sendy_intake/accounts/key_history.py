"""The gRPC methods on revoked keys, and on which key made which."""

from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1 import key_history_pb2 as pb
from sendy.intake.v1.admin_pb2 import AccountPageRequest
from sendy_common.db.database import Database
from sendy_common.fields import Page, PagedRequest, path_id
from sendy_common.rpc.auth import Caller
from sendy_intake.accounts import key_history_store as store
from sendy_intake.accounts.servicers import as_account


@dataclass
class KeyHistory:
    db: Database

    async def list_revoked_keys(self, request: PagedRequest, caller: Caller) -> pb.RevokedKeyList:
        page = Page.of(request)
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await store.list_revoked(tx, caller.account_id, page), itemgetter("id"))
        return pb.RevokedKeyList(data=[pb.RevokedKey(**row) for row in rows], next_cursor=cursor)

    async def list_account_revoked_keys(self, request: AccountPageRequest, _: Caller) -> pb.RevokedKeyList:
        return await self.list_revoked_keys(request, await as_account(self.db, request.account_id))

    async def get_key_lineage(self, request: IdRequest, _: Caller) -> pb.KeyLineage:
        return pb.KeyLineage(key_ids=await store.lineage(self.db, path_id(request.id, "API key")))
