"""The gRPC methods on sender domains."""

from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.reseal_pb2 import ResealRequest, ResealResult
from sendy.common.v1.types_pb2 import Deleted, IdRequest
from sendy.intake.v1 import admin_pb2
from sendy.intake.v1 import domains_pb2 as pb
from sendy_common.db.database import Database, Row
from sendy_common.errors import SendyError, invalid
from sendy_common.fields import Page, PagedRequest, field_id
from sendy_common.fields.addresses import parse_domain
from sendy_common.rpc.auth import Caller
from sendy_common.secrets.resealing import reseal_page
from sendy_intake import account_events
from sendy_intake.accounts.servicers import as_account
from sendy_intake.domains import store
from sendy_intake.domains.keys import brought_key
from sendy_intake.domains.ownership import Ownership
from sendy_intake.domains.records import REQUIRED, records_of
from sendy_intake.domains.ses import check_fits_routes
from sendy_intake.tables import domains

Named = IdRequest | admin_pb2.AccountItemRequest | pb.AccountDomainRequest
MAX_DOMAINS_IN_A_PAGE = 250  # with its problems, one can take several KB


def _require_may_change(caller: Caller, name: str) -> None:
    if caller.domains and name not in caller.domains:
        raise SendyError("permission_denied", f"This API key may not change {name}, which is not in its `domains`.")


@dataclass
class Domains:
    db: Database
    ownership: Ownership
    spf_include: str | None

    async def create_domain(self, request: pb.CreateDomainRequest, caller: Caller) -> pb.Domain:
        name = parse_domain("name", request.name)
        _require_may_change(caller, name)
        key = brought_key(name, request.dkim_selector, request.dkim_private_key, "dkim_")
        await check_fits_routes(self.db, caller.account_id, key)
        return self.view(await self.ownership.add(caller.account_id, name, key, request.subdomains))

    async def list_domains(self, request: PagedRequest, caller: Caller) -> pb.DomainList:
        page = Page.of(request)
        page = Page(page.before, min(page.size, MAX_DOMAINS_IN_A_PAGE))
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await store.list_for(tx, caller.account_id, page), itemgetter("id"))
        return pb.DomainList(data=map(self.view, rows), next_cursor=cursor)

    async def get_domain(self, request: Named, caller: Caller) -> pb.Domain:
        return self.view(await store.get(self.db, caller.account_id, request.id))

    async def update_domain(
        self, request: pb.UpdateDomainRequest | pb.UpdateAccountDomainRequest, caller: Caller
    ) -> pb.Domain:
        if not request.HasField("subdomains"):
            raise invalid("There is nothing to change. Give `subdomains`, as true or false.")
        await self._to_change(request.id, caller)
        return self.view(await self.ownership.cover_subdomains(caller.account_id, request.id, request.subdomains))

    async def delete_domain(self, request: Named, caller: Caller) -> Deleted:
        domain = await self._to_change(request.id, caller)
        async with self.db.transaction() as tx:
            await store.delete(tx, caller.account_id, domain["id"])
            named = {"domain": domain["name"], "domain_id": domain["id"]}
            await account_events.record(tx, "domain.deleted", caller.account_id, caller, **named)
        return Deleted(deleted=True)

    async def verify_domain(self, request: Named, caller: Caller) -> pb.Domain:
        await self._to_change(request.id, caller)
        return self.view(await self.ownership.verify(caller, request.id))

    async def claim_domain(self, request: IdRequest, caller: Caller) -> pb.Domain:
        await self._to_change(request.id, caller)
        return self.view(await self.ownership.verify(caller, request.id, claim=True))

    async def create_dkim_key(
        self, request: pb.CreateDkimKeyRequest | pb.CreateAccountDkimKeyRequest, caller: Caller
    ) -> pb.Domain:
        domain = await self._to_change(request.id, caller)
        key = brought_key(domain["name"], request.selector, request.private_key)
        await check_fits_routes(self.db, caller.account_id, key)
        return self.view(await self.ownership.add_next_key(domain, key))

    async def delete_next_dkim_key(self, request: Named, caller: Caller) -> Deleted:
        await self._to_change(request.id, caller)
        await self.ownership.discard_next_key(caller.account_id, request.id)
        return Deleted(deleted=True)

    async def _to_change(self, domain_id: str, caller: Caller) -> Row:
        domain = await store.get(self.db, caller.account_id, domain_id)
        _require_may_change(caller, domain["name"])
        return domain

    def view(self, domain: Row) -> pb.Domain:
        problems = defaultdict(lambda: {"kind": "", "text": ""}, domain["problems"])
        records = [
            pb.DnsRecord(
                purpose=record.purpose,
                type="TXT",
                name=record.name,
                value=record.value,
                required=record.purpose in REQUIRED,
                found=record.purpose in domain["found"],
                problem="" if record.purpose in domain["found"] else problems[record.purpose]["text"],
                note=record.note,
                unanswered=problems[record.purpose]["kind"] == "unanswered",
                missing=problems[record.purpose]["kind"] == "missing",
            )
            for record in records_of(domain, self.spf_include)
        ]
        shown = ("id", "name", "status", "trusted", "account_id", "created_at", "checked_at", "subdomains")
        previous = domain["previous_selector"]
        return pb.Domain(
            records=records,
            previous_dkim_record=previous and f"{previous}._domainkey.{domain['name']}",
            **{name: domain[name] for name in (*shown, "held_by_another", "locked", "rotated_at")},
        )


@dataclass
class DomainAdmin:
    db: Database
    domains: Domains

    async def create_trusted_domain(self, request: admin_pb2.CreateTrustedDomainRequest, _: Caller) -> pb.Domain:
        account, name = await as_account(self.db, request.account_id), parse_domain("name", request.name)
        key = brought_key(name, request.dkim_selector, request.dkim_private_key, "dkim_")
        await check_fits_routes(self.db, account.account_id, key)
        placed = await self.domains.ownership.place(account, name, key, request.subdomains, transfer=False)
        return self.domains.view(placed)

    async def transfer_domain(self, request: admin_pb2.TransferDomainRequest, _: Caller) -> pb.Domain:
        account = await as_account(self.db, field_id("account_id", request.account_id))
        placed = await self.domains.ownership.place(account, parse_domain("name", request.name), transfer=True)
        return self.domains.view(placed)

    async def list_account_domains(self, request: admin_pb2.AccountPageRequest, _: Caller) -> pb.DomainList:
        return await self.domains.list_domains(request, await as_account(self.db, request.account_id))

    async def get_account_domain(self, request: admin_pb2.AccountItemRequest, _: Caller) -> pb.Domain:
        return await self.domains.get_domain(request, await as_account(self.db, request.account_id))

    async def delete_account_domain(self, request: admin_pb2.AccountItemRequest, _: Caller) -> Deleted:
        return await self.domains.delete_domain(request, await as_account(self.db, request.account_id))


@dataclass
class DomainUpkeep:
    db: Database
    domains: Domains

    async def update_account_domain(self, request: pb.UpdateAccountDomainRequest, _: Caller) -> pb.Domain:
        return await self.domains.update_domain(request, await as_account(self.db, request.account_id))

    async def verify_account_domain(self, request: pb.AccountDomainRequest, _: Caller) -> pb.Domain:
        return await self.domains.verify_domain(request, await as_account(self.db, request.account_id))

    async def create_account_dkim_key(self, request: pb.CreateAccountDkimKeyRequest, _: Caller) -> pb.Domain:
        return await self.domains.create_dkim_key(request, await as_account(self.db, request.account_id))

    async def delete_account_next_dkim_key(self, request: pb.AccountDomainRequest, _: Caller) -> Deleted:
        return await self.domains.delete_next_dkim_key(request, await as_account(self.db, request.account_id))

    async def reseal_dkim_keys(self, request: ResealRequest, _: Caller) -> ResealResult:
        return await reseal_page(self.db, self.domains.ownership.sealer, request, [domains.c.id])
