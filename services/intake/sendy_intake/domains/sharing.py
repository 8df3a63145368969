"""The gRPC methods on shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted
from sendy.intake.v1 import domains_pb2 as pb
from sendy_common.db.database import Database, Queries, Row
from sendy_common.errors import SendyError, invalid, not_found
from sendy_common.fields import Page, PagedRequest, field_id, path_id
from sendy_common.fields.addresses import parse_domain
from sendy_common.rpc import auditing
from sendy_common.rpc.auth import Caller
from sendy_intake import account_events
from sendy_intake.accounts.servicers import as_account
from sendy_intake.domains import shares_store, store

MAX_SHARES = 1000  # of one domain. Its transfer writes a stop for each.


@dataclass
class Sharing:
    db: Database

    async def create_domain_share(self, request: pb.DomainShareRequest, _: Caller) -> pb.DomainShare:
        account_id = (await as_account(self.db, field_id("account_id", request.account_id))).account_id
        async with self.db.transaction() as tx:
            domain = await _lock_owner(tx, request.name)
            if domain["account_id"] == account_id:
                raise invalid(f"That account holds {domain['name']}. Give the `account_id` of another.")
            share = await shares_store.add(tx, domain["id"], account_id)
            if share is None:
                raise not_found("account")
            if await shares_store.count(tx, domain["id"]) > MAX_SHARES:
                raise invalid(f"{domain['name']} has {MAX_SHARES} shares, which is the most. End one first.")
        return _view(share)

    async def delete_domain_share(self, request: pb.DomainShareRequest, caller: Caller) -> Deleted:
        account_id = path_id(request.account_id, "share")
        async with self.db.transaction() as tx:
            domain = await _lock_owner(tx, request.name)
            if not (share_id := await shares_store.end(tx, domain["id"], account_id)):
                raise not_found("share")
            await account_events.record(tx, "access.changed", account_id, caller, holder_id=share_id)
        auditing.concerns(domain["account_id"])
        return Deleted(deleted=True)

    async def list_shares_of_domain(self, request: pb.ListSharesOfDomainRequest, _: Caller) -> pb.DomainShareList:
        page = Page.of(request)
        return _list(page, await shares_store.list_of_domain(self.db, parse_domain("name", request.name), page))

    async def list_account_domain_shares(
        self, request: pb.ListAccountDomainSharesRequest, _: Caller
    ) -> pb.DomainShareList:
        return await self.list_domain_shares(request, await as_account(self.db, request.account_id))

    async def list_domain_shares(self, request: PagedRequest, caller: Caller) -> pb.DomainShareList:
        page = Page.of(request)
        async with self.db.search(caller.account_id) as tx:
            return _list(page, await shares_store.list_of_account(tx, caller.account_id, page))


async def _lock_owner(tx: Queries, given: str) -> Row:
    name = parse_domain("name", given)
    owner = store.owner_among(await store.lock_name(tx, name))
    if owner is None:
        raise SendyError("not_found", f"No account holds {name}. It has shares only once it is verified.")
    return owner


def _list(page: Page, rows: Sequence[Row]) -> pb.DomainShareList:
    rows, cursor = page.cut(rows, itemgetter("id"))
    return pb.DomainShareList(data=map(_view, rows), next_cursor=cursor)


def _view(share: Row) -> pb.DomainShare:
    return pb.DomainShare(**{name: value for name, value in share.items() if name != "id"})
