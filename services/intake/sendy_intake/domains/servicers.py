"""The gRPC methods on sender domains."""

from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest
from sendy.intake.v1 import admin_pb2
from sendy.intake.v1 import domains_pb2 as pb
from sendy_common.addresses import parse_domain
from sendy_common.auth import Caller
from sendy_common.database import Database, Row
from sendy_common.fields import Page, PagedRequest, field_id
from sendy_intake.accounts.servicers import as_account
from sendy_intake.domains import store
from sendy_intake.domains.ownership import Ownership
from sendy_intake.domains.records import REQUIRED, records_of

Named = IdRequest | admin_pb2.AccountItemRequest
MAX_DOMAINS_IN_A_PAGE = 250  # with its problems, one can take several KB


@dataclass
class Domains:
    db: Database
    ownership: Ownership
    spf_include: str | None

    async def create_domain(self, request: pb.CreateDomainRequest, caller: Caller) -> pb.Domain:
        return self.view(await self.ownership.add(caller.account_id, parse_domain("name", request.name)))

    async def list_domains(self, request: PagedRequest, caller: Caller) -> pb.DomainList:
        page = Page.of(request)
        page = Page(page.before, min(page.size, MAX_DOMAINS_IN_A_PAGE))
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await store.list_for(tx, caller.account_id, page), itemgetter("id"))
        return pb.DomainList(data=map(self.view, rows), next_cursor=cursor)

    async def get_domain(self, request: Named, caller: Caller) -> pb.Domain:
        return self.view(await store.get(self.db, caller.account_id, request.id))

    async def delete_domain(self, request: Named, caller: Caller) -> Deleted:
        await store.delete(self.db, caller.account_id, request.id)
        return Deleted(deleted=True)

    async def verify_domain(self, request: IdRequest, caller: Caller) -> pb.Domain:
        return self.view(await self.ownership.verify(caller.account_id, request.id))

    async def claim_domain(self, request: IdRequest, caller: Caller) -> pb.Domain:
        return self.view(await self.ownership.verify(caller.account_id, request.id, claim=True))

    def view(self, domain: Row) -> pb.Domain:
        problems = domain.get("problems") or {}
        records = [
            pb.DnsRecord(
                purpose=record.purpose,
                type="TXT",
                name=record.name,
                value=record.value,
                required=record.purpose in REQUIRED,
                found=record.purpose in domain["found"],
                problem="" if record.purpose in domain["found"] else problems.get(record.purpose, ""),
                note=record.note,
            )
            for record in records_of(domain, self.spf_include)
        ]
        shown = ("id", "name", "status", "trusted", "account_id", "created_at", "checked_at")
        return pb.Domain(records=records, **{name: domain[name] for name in shown})


@dataclass
class DomainAdmin:
    db: Database
    domains: Domains

    async def create_trusted_domain(self, request: admin_pb2.CreateTrustedDomainRequest, _: Caller) -> pb.Domain:
        return await self._place(request.account_id, request.name, transfer=False)

    async def transfer_domain(self, request: admin_pb2.TransferDomainRequest, _: Caller) -> pb.Domain:
        return await self._place(field_id("account_id", request.account_id), request.name, transfer=True)

    async def list_account_domains(self, request: admin_pb2.AccountPageRequest, _: Caller) -> pb.DomainList:
        return await self.domains.list_domains(request, await as_account(self.db, request.account_id))

    async def get_account_domain(self, request: admin_pb2.AccountItemRequest, _: Caller) -> pb.Domain:
        return await self.domains.get_domain(request, await as_account(self.db, request.account_id))

    async def delete_account_domain(self, request: admin_pb2.AccountItemRequest, _: Caller) -> Deleted:
        return await self.domains.delete_domain(request, await as_account(self.db, request.account_id))

    async def _place(self, account_id: str, name: str, *, transfer: bool) -> pb.Domain:
        account = await as_account(self.db, account_id)
        placed = await self.domains.ownership.place(account.account_id, parse_domain("name", name), transfer=transfer)
        return self.domains.view(placed)
