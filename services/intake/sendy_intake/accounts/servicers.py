"""The gRPC methods on accounts and API keys."""

import secrets
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from google.protobuf.struct_pb2 import ListValue

from sendy.common.v1.types_pb2 import Deleted, IdRequest, PageRequest
from sendy.intake.v1 import admin_pb2 as pb
from sendy.intake.v1.api_keys_pb2 import ApiKey, ApiKeyList, CreateApiKeyRequest
from sendy.intake.v1.internal_pb2 import KeyOwner, ResolveKeyRequest
from sendy_common.auth import Caller, hash_key, unknown_key
from sendy_common.database import Database
from sendy_common.errors import invalid
from sendy_common.fields import Page, PagedRequest, new_id, one_line
from sendy_intake.accounts import store
from sendy_intake.jobs import store as job_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.stops import drain_stops
from sendy_intake.providers.names import check_names

MAX_NAME_LENGTH = 200


async def as_account(db: Database, account_id: str) -> Caller:
    """Lets the operator act through an account's own methods."""
    return Caller((await store.get_account(db, account_id))["id"])


def _texts(field: str, given: ListValue) -> list[str]:
    if not all(value.HasField("string_value") for value in given.values):
        raise invalid(f"`{field}` must be a list of providers' names, each a string.")
    return [value.string_value for value in given.values]


@dataclass
class Identity:
    db: Database

    async def owner(self, sha256: bytes) -> KeyOwner:
        row = await store.find_key_owner(self.db.send_path, sha256)
        if row is None:
            raise unknown_key()
        return KeyOwner(**row)

    async def resolve_key(self, request: ResolveKeyRequest, _: Caller) -> KeyOwner:
        return await self.owner(request.sha256)

    async def find_account(self, request: IdRequest, _: Caller) -> pb.Account:
        return pb.Account(**await store.get_account(self.db, request.id))


@dataclass
class ApiKeys:
    db: Database

    async def create_api_key(self, request: CreateApiKeyRequest | pb.CreateAccountKeyRequest, caller: Caller) -> ApiKey:
        name = one_line("name", request.name, MAX_NAME_LENGTH)
        if not request.scope:
            raise invalid("`scope` is required: `full` or `send`.")
        secret = f"sendy_{secrets.token_hex(32)}"
        row = await store.add_key(self.db, caller.account_id, name, request.scope, hash_key(secret))
        return ApiKey(**row, secret=secret)

    async def list_api_keys(self, request: PagedRequest, caller: Caller) -> ApiKeyList:
        page = Page.of(request)
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await store.list_keys(tx, caller.account_id, page), itemgetter("id"))
        return ApiKeyList(data=[ApiKey(**row) for row in rows], next_cursor=cursor)

    async def delete_api_key(self, request: IdRequest | pb.AccountItemRequest, caller: Caller) -> Deleted:
        await store.delete_key(self.db, caller.account_id, request.id)
        return Deleted(deleted=True)


@dataclass
class AccountAdmin:
    db: Database
    queue: Queue
    keys: ApiKeys

    async def create_account(self, request: pb.CreateAccountRequest, _: Caller) -> pb.Account:
        name = one_line("name", request.name, MAX_NAME_LENGTH, required=True)
        return pb.Account(**await store.add_account(self.db, name))

    async def list_accounts(self, request: PageRequest, _: Caller) -> pb.AccountList:
        page = Page.of(request)
        async with self.db.search("") as tx:
            rows, cursor = page.cut(await store.list_accounts(tx, page), itemgetter("id"))
        return pb.AccountList(data=[pb.Account(**row) for row in rows], next_cursor=cursor)

    async def get_account(self, request: IdRequest, _: Caller) -> pb.Account:
        return pb.Account(**await store.get_account(self.db, request.id))

    async def update_account(self, request: pb.UpdateAccountRequest, _: Caller) -> pb.Account:
        changes: dict[str, Any] = {
            name: getattr(request, name) for name in ("name", "paused", "rate_limit") if request.HasField(name)
        }
        if "name" in changes:
            one_line("name", request.name, MAX_NAME_LENGTH, required=True)
        if request.rate_limit < 0:
            raise invalid("`rate_limit` cannot be negative. Use 0 for no limit.")
        for route in ("providers", "bulk_providers"):
            if request.HasField(route):
                changes[route] = await check_names(self.db, route, _texts(route, getattr(request, route)))
        if not changes:
            raise invalid("The update is empty. Give `paused`, `rate_limit`, `name`, `providers` or `bulk_providers`.")
        return pb.Account(**await store.update_account(self.db, request.id, changes))

    async def delete_account(self, request: IdRequest, caller: Caller) -> Deleted:
        account = await as_account(self.db, request.id)
        async with self.db.transaction() as tx:
            await store.close_account(tx, account.account_id)
            await job_store.add_stop(tx, new_id(), account.account_id, None)
        await drain_stops(self.queue)
        return Deleted(deleted=True)

    async def purge_account(self, request: IdRequest, _: Caller) -> pb.Purge:
        account = await as_account(self.db, request.id)
        async with self.db.transaction() as tx:
            queued = await job_store.count_queued(tx, account.account_id)
            await job_store.add_stop(tx, new_id(), account.account_id, None)
        await drain_stops(self.queue)
        return pb.Purge(canceled=queued)

    async def create_account_key(self, request: pb.CreateAccountKeyRequest, _: Caller) -> ApiKey:
        return await self.keys.create_api_key(request, await as_account(self.db, request.account_id))

    async def list_account_keys(self, request: pb.AccountPageRequest, _: Caller) -> ApiKeyList:
        return await self.keys.list_api_keys(request, await as_account(self.db, request.account_id))

    async def get_account_key(self, request: pb.AccountItemRequest, _: Caller) -> ApiKey:
        account = await as_account(self.db, request.account_id)
        return ApiKey(**await store.get_key(self.db, account.account_id, request.id))

    async def delete_account_key(self, request: pb.AccountItemRequest, _: Caller) -> Deleted:
        return await self.keys.delete_api_key(request, await as_account(self.db, request.account_id))
