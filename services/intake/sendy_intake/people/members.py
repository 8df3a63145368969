"""The gRPC methods on members, for an account and for the operator."""

from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest
from sendy.intake.v1 import people_pb2 as pb
from sendy.intake.v1.admin_pb2 import AccountItemRequest, AccountPageRequest
from sendy_common.db.database import Database, Queries, Row
from sendy_common.errors import SendyError, bad_field, invalid, not_found
from sendy_common.fields import Page, PagedRequest, path_id
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc import auditing
from sendy_common.rpc.auth import Caller
from sendy_intake.accounts import key_store
from sendy_intake.accounts.keys import limits_of
from sendy_intake.accounts.servicers import as_account
from sendy_intake.people import access, store

MAX_MEMBERS = 1000


@dataclass
class Members:
    db: Database

    async def create_member(
        self, request: pb.CreateMemberRequest | pb.CreateAccountMemberRequest, caller: Caller
    ) -> pb.Member:
        email, role = parse_address("email", request.email).key, _required(request.role)
        async with self.db.search(caller.account_id) as tx:
            await _require_may_change(tx, caller)
            member = await store.add_member(tx, caller.account_id, email, role)
            if member["role"] != role:
                message = f"{email} is already a member, as `{member['role']}`. Change their role instead."
                raise SendyError("already_exists", message)
            if await store.count_members(tx, caller.account_id) > MAX_MEMBERS:
                raise invalid(f"An account can have {MAX_MEMBERS} members. Remove some first.")
        return _changed(member)

    async def list_members(self, request: PagedRequest, caller: Caller) -> pb.MemberList:
        page = Page.of(request)
        rows, cursor = page.cut(await store.list_members(self.db, caller.account_id, page), itemgetter("id"))
        return pb.MemberList(data=[pb.Member(**row) for row in rows], next_cursor=cursor)

    async def update_member(
        self, request: pb.UpdateMemberRequest | pb.UpdateAccountMemberRequest, caller: Caller
    ) -> pb.Member:
        member_id, role = path_id(request.id, "member"), _required(request.role)
        async with self.db.search(caller.account_id) as tx:
            await _require_may_change(tx, caller)
            member = _changed(await store.set_role(tx, caller.account_id, member_id, role))
            await access.announce(tx, caller, member.id, role)
        return member

    async def delete_member(self, request: IdRequest | AccountItemRequest, caller: Caller) -> Deleted:
        async with self.db.search(caller.account_id) as tx:
            await _require_may_change(tx, caller)
            member = _changed(await store.delete_member(tx, caller.account_id, path_id(request.id, "member")))
            await access.announce(tx, caller, member.id)
        return Deleted(deleted=True)

    async def create_account_member(self, request: pb.CreateAccountMemberRequest, _: Caller) -> pb.Member:
        return await self.create_member(request, await as_account(self.db, request.account_id))

    async def list_account_members(self, request: AccountPageRequest, _: Caller) -> pb.MemberList:
        return await self.list_members(request, await as_account(self.db, request.account_id))

    async def update_account_member(self, request: pb.UpdateAccountMemberRequest, _: Caller) -> pb.Member:
        return await self.update_member(request, await as_account(self.db, request.account_id))

    async def delete_account_member(self, request: AccountItemRequest, _: Caller) -> Deleted:
        return await self.delete_member(request, await as_account(self.db, request.account_id))


def _required(role: str) -> str:
    if not role:
        raise bad_field("role", "is required: `admin`, `support` or `viewer`.")
    return role


async def _require_may_change(tx: Queries, caller: Caller) -> None:
    """A member has no limits, so a limited key that could add one would be free of its own."""
    await key_store.lock_keys(tx, caller.account_id)
    limits = await limits_of(tx, caller)
    if limits.domains or limits.expires_at:
        message = "A key with `domains` or `expires_at` cannot change members. Use one with neither."
        raise SendyError("permission_denied", message)


def _changed(member: Row | None) -> pb.Member:
    if member is None:
        raise not_found("member")
    auditing.note("email", member["email"])
    return pb.Member(**member)
