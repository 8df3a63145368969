"""The gRPC methods of the operator on accounts."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from google.protobuf.struct_pb2 import ListValue

from sendy.common.v1.types_pb2 import Deleted, IdRequest, PageRequest
from sendy.intake.v1 import admin_pb2 as pb
from sendy.intake.v1.api_keys_pb2 import ApiKey, ApiKeyList, Revocation
from sendy_common.db.database import Database
from sendy_common.errors import bad_field, invalid
from sendy_common.fields import Page, one_line, path_id
from sendy_common.rpc.auth import Caller
from sendy_common.rpc.creations import creation
from sendy_intake import account_events
from sendy_intake.accounts import closing, pausing, store
from sendy_intake.accounts.keys import ApiKeys
from sendy_intake.jobs import clearance_store
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.stops import drain_stops
from sendy_intake.providers.names import check_names

MAX_NAME_LENGTH = 200
MAX_REASON_LENGTH = 500
MAX_SEARCH_LENGTH = 300
MAX_RETENTION_DAYS = 36_500


async def as_account(db: Database, account_id: str) -> Caller:
    """Lets the operator act through an account's own methods."""
    return Caller((await store.get_account(db, account_id))["id"])


def _texts(field: str, given: ListValue) -> list[str]:
    if not all(value.HasField("string_value") for value in given.values):
        raise bad_field(field, "must be a list of providers' names, each a string.")
    return [value.string_value for value in given.values]


@dataclass
class AccountAdmin:
    db: Database
    queue: Queue
    keys: ApiKeys
    wake_retention: Callable[[], None]

    async def create_account(self, request: pb.CreateAccountRequest, caller: Caller) -> pb.Account:
        name = one_line("name", request.name, MAX_NAME_LENGTH, required=True)
        return pb.Account(**await store.add_account(self.db, name, creation(request, caller).id))

    async def list_accounts(self, request: PageRequest, caller: Caller) -> pb.AccountList:
        return await self.search_accounts(pb.SearchAccountsRequest(limit=request.limit, cursor=request.cursor), caller)

    async def search_accounts(self, request: pb.SearchAccountsRequest, _: Caller) -> pb.AccountList:
        page, search = Page.of(request), one_line("search", request.search.strip(), MAX_SEARCH_LENGTH)
        paused = request.paused if request.HasField("paused") else None
        async with self.db.search("") as tx:
            found = await store.list_accounts(tx, page, search, paused, request.include_closed)
        rows, cursor = page.cut(found, itemgetter("id"))
        return pb.AccountList(data=[pb.Account(**row) for row in rows], next_cursor=cursor)

    async def get_account(self, request: IdRequest, _: Caller) -> pb.Account:
        return pb.Account(**await store.get_account(self.db, request.id))

    async def update_account(self, request: pb.UpdateAccountRequest, caller: Caller) -> pb.Account:
        changes: dict[str, Any] = {}
        if request.HasField("name"):
            changes["name"] = one_line("name", request.name, MAX_NAME_LENGTH, required=True)
        if request.rate_limit < 0:
            raise bad_field("rate_limit", "cannot be negative. Use 0 for no limit.")
        if request.HasField("retention_days"):
            if not 0 <= request.retention_days <= MAX_RETENTION_DAYS:
                raise bad_field("retention_days", f"must be from 1 to {MAX_RETENTION_DAYS}, or 0 to keep all.")
            changes["retention_days"] = request.retention_days
        for route in ("providers", "bulk_providers"):
            if request.HasField(route):
                changes[route] = await check_names(self.db, route, _texts(route, getattr(request, route)))
        if reason := one_line("pause_reason", request.pause_reason.strip(), MAX_REASON_LENGTH):
            if not request.paused:
                raise bad_field("pause_reason", "goes with `paused: true`.")
            changes["pause_reason"] = reason
        if not (changes or request.HasField("paused") or request.HasField("rate_limit")):
            choices = "`paused`, `rate_limit`, `name`, `retention_days`, `providers` or `bulk_providers`"
            raise invalid(f"The update is empty. Give {choices}.")
        account_id = path_id(request.id, "account")
        async with self.db.transaction() as tx:
            if request.paused:
                await pausing.pause(tx, account_id, reason, caller)
            elif request.HasField("paused"):
                await pausing.resume(tx, account_id, caller)
            if changes:
                await store.update_account(tx, account_id, changes)
            if request.HasField("rate_limit"):
                await store.set_rate_limit(tx, account_id, request.rate_limit)
            account = await store.get_account(tx, account_id)
            if request.HasField("retention_days"):
                days = request.retention_days
                await account_events.record(tx, "retention.changed", account_id, caller, retention_days=days)
        if request.retention_days:
            self.wake_retention()
        return pb.Account(**account)

    async def close_account(self, request: pb.CloseAccountRequest, _: Caller) -> Deleted:
        await closing.close(self.queue, path_id(request.id, "account"), erase=request.erase)
        self.wake_retention()
        return Deleted(deleted=True)

    async def delete_account(self, request: IdRequest, caller: Caller) -> Deleted:
        return await self.close_account(pb.CloseAccountRequest(id=request.id), caller)

    async def purge_account(self, request: IdRequest, _: Caller) -> pb.Purge:
        account = await as_account(self.db, request.id)
        async with self.db.transaction() as tx:
            queued, in_flight = await clearance_store.count_unfinished(tx, account.account_id)
            await clearance_store.add_stops(tx, [account.account_id], "purge")
        await drain_stops(self.queue, account.account_id)
        return pb.Purge(canceled=queued, in_flight=in_flight or None)

    async def create_account_key(self, request: pb.CreateAccountKeyRequest, caller: Caller) -> ApiKey:
        account = await as_account(self.db, request.account_id)
        return await self.keys.create_api_key(request, caller._replace(account_id=account.account_id))

    async def list_account_keys(self, request: pb.AccountPageRequest, _: Caller) -> ApiKeyList:
        return await self.keys.list_api_keys(request, await as_account(self.db, request.account_id))

    async def get_account_key(self, request: pb.AccountItemRequest, _: Caller) -> ApiKey:
        return await self.keys.get_api_key(request, await as_account(self.db, request.account_id))

    async def delete_account_key(self, request: pb.AccountItemRequest, _: Caller) -> Deleted:
        return await self.keys.delete_api_key(request, await as_account(self.db, request.account_id))

    async def revoke_account_key(self, request: pb.RevokeAccountKeyRequest, _: Caller) -> Revocation:
        return await self.keys.revoke_api_key(request, await as_account(self.db, request.account_id))
