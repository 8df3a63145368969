"""The gRPC methods on API keys."""

from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest
from sendy.intake.v1 import admin_pb2
from sendy.intake.v1 import api_keys_pb2 as pb
from sendy_common.db.database import Database, Queries, Row
from sendy_common.errors import SendyError, invalid, not_found
from sendy_common.fields import Page, PagedRequest, one_line, path_id
from sendy_common.rpc.auth import Caller, hash_key, unknown_key
from sendy_common.rpc.creations import creation
from sendy_intake.accounts import key_store
from sendy_intake.accounts.key_events import record_creation, record_revocations
from sendy_intake.accounts.key_limits import Limits
from sendy_intake.accounts.leaks import report_leak
from sendy_intake.audit_log.reading import what_keys_did
from sendy_intake.jobs.queue import Queue

MAX_NAME_LENGTH = 200
# Few enough that one transaction can revoke them all.
MAX_KEYS = 10_000


async def limits_of(tx: Queries, caller: Caller) -> Limits:
    """Read afresh, since a key that was just revoked is still cached. The operator and an admin have none."""
    if caller.key_id:
        if key := await key_store.get(tx, caller.account_id, caller.key_id):
            return Limits(key["scope"], key["expires_at"], key["domains"])
        if not await key_store.is_admin(tx, caller.key_id):
            raise unknown_key()
    return Limits("full", None, [])


async def _add(tx: Queries, key_id: str, name: str, limits: Limits, secret: str, by: Caller) -> Row:
    if await key_store.was_revoked(tx, key_id):
        raise SendyError("already_exists", "This request made a key that has since been revoked. Send a new one.")
    if await key_store.count(tx, by.account_id) >= MAX_KEYS:
        raise invalid(f"An account can have {MAX_KEYS} keys, expired ones included. Revoke some first.")
    key = await key_store.add(
        tx,
        by.account_id,
        id=key_id,
        name=name,
        secret_sha256=hash_key(secret),
        hint=secret[-4:],
        created_by=by.key_id or "operator",
        **limits._asdict(),
    )
    await record_creation(tx, key, by)
    return key


@dataclass
class ApiKeys:
    """Changes run as searches, since one account's wait for each other."""

    db: Database
    queue: Queue

    async def create_api_key(
        self, request: pb.CreateApiKeyRequest | admin_pb2.CreateAccountKeyRequest, caller: Caller
    ) -> pb.ApiKey:
        name, limits = one_line("name", request.name, MAX_NAME_LENGTH), Limits.of(request)
        new = creation(request, caller)
        secret = f"sendy_{new.secret.hex()}"
        async with self.db.search(caller.account_id) as tx:
            await key_store.lock_keys(tx, caller.account_id)
            limits.require_within(await limits_of(tx, caller))
            key = await key_store.get(tx, caller.account_id, new.id)  # there if the request is a repeat
            key = key or await _add(tx, new.id, name, limits, secret, caller)
        return pb.ApiKey(**key, secret=secret)

    async def get_api_key(self, request: IdRequest | admin_pb2.AccountItemRequest, caller: Caller) -> pb.ApiKey:
        key = await key_store.get(self.db, caller.account_id, path_id(request.id, "API key"))
        if key is None:
            raise not_found("API key")
        return pb.ApiKey(**key)

    async def list_api_keys(self, request: PagedRequest, caller: Caller) -> pb.ApiKeyList:
        page = Page.of(request)
        async with self.db.search(caller.account_id) as tx:
            rows, cursor = page.cut(await key_store.list_page(tx, caller.account_id, page), itemgetter("id"))
        return pb.ApiKeyList(data=[pb.ApiKey(**row) for row in rows], next_cursor=cursor)

    async def delete_api_key(self, request: IdRequest | admin_pb2.AccountItemRequest, caller: Caller) -> Deleted:
        await self._revoke(await self._to_revoke(request.id, caller), caller)
        return Deleted(deleted=True)

    async def revoke_api_key(
        self, request: pb.RevokeApiKeyRequest | admin_pb2.RevokeAccountKeyRequest, caller: Caller
    ) -> pb.Revocation:
        key_id = await self._to_revoke(request.id, caller)
        if not request.leaked:
            await self._revoke(key_id, caller)
            return pb.Revocation(deleted=True, revoked=[key_id])
        key_ids, canceled = await report_leak(self.queue, key_id, caller)
        changes = await what_keys_did(self.db, caller.account_id, key_ids)
        return pb.Revocation(deleted=True, revoked=key_ids, canceled=canceled, changes=changes)

    async def _to_revoke(self, given_id: str, caller: Caller) -> str:
        key_id = path_id(given_id, "API key")
        if caller.domains:
            async with self.db.search(caller.account_id) as tx:
                if key_id not in await key_store.with_descendants(tx, caller.account_id, caller.key_id):
                    message = "A key with `domains` can revoke only itself and the keys that came from it."
                    raise SendyError("permission_denied", message)
        return key_id

    async def _revoke(self, key_id: str, caller: Caller) -> None:
        async with self.db.search(caller.account_id) as tx:
            await key_store.lock_keys(tx, caller.account_id)
            if not (revoked := await key_store.revoke(tx, caller.account_id, [key_id])):
                raise not_found("API key")
            await record_revocations(tx, caller.account_id, revoked, caller)
