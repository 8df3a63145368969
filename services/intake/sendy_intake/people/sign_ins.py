"""Starts, checks and ends the consoles' sign-ins, each in one transaction with its entry in the audit log.

A person's sign-in is a short-lived key with the scope of their role. That of a key only says that it has not ended:
the console goes on calling with the key.
"""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import SecretStr

from sendy.intake.v1 import internal_people_pb2 as pb
from sendy.intake.v1.internal_pb2 import KeyOwner, ResolveKeyRequest
from sendy_common.db.database import Database, Queries
from sendy_common.errors import SendyError, not_found
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc.audit_entries import entry_by
from sendy_common.rpc.auth import OPERATOR_PREFIX, Caller, hash_key, unknown_key, wrong_admin_key
from sendy_intake.accounts.identity import Identity
from sendy_intake.audit_log import store as audit_store
from sendy_intake.people import sign_in_store, store


@dataclass
class SignIns:
    db: Database
    identity: Identity
    admin_keys: Sequence[SecretStr]  # SENDY_ADMIN_KEY and its earlier values

    async def sign_in(self, request: pb.SignInRequest, caller: Caller) -> pb.SignedIn:
        expires_at = datetime.now(UTC) + timedelta(seconds=request.seconds)
        if request.HasField("email"):
            owner = await self._person(request.for_operator, parse_address("email", request.email).key)
        else:
            owner = await self._holder(request.for_operator, request.key_sha256)
            if owner.scope == "send":
                raise SendyError("permission_denied", "This key can only send. Use one of scope `full` or `read`.")
        async with self.db.transaction() as tx:
            return await _start(tx, owner, expires_at, caller)

    async def get_sign_in(self, request: pb.SignInProof, _: Caller) -> pb.SignedIn:
        if not await sign_in_store.is_current(self.db, request.secret_sha256):
            raise _ended()
        owner = await self._holder(request.for_operator, request.key_sha256)
        places = await store.list_memberships(self.db, owner.email) if owner.email and owner.account_id else []
        memberships = [
            pb.Membership(account_id=each["account_id"], account_name=each["account_name"], role=each["role"])
            for each in sorted(places, key=lambda each: each["account_name"].casefold())
        ]
        return pb.SignedIn(owner=owner, memberships=memberships)

    async def switch_account(self, request: pb.SwitchAccountRequest, caller: Caller) -> pb.SignedIn:
        email = (await self.identity.owner(request.proof.key_sha256)).email
        places = await store.list_memberships(self.db, email)
        place = next((each for each in places if each["account_id"] == request.account_id), None)
        if place is None:
            raise not_found("account among yours")
        async with self.db.transaction() as tx:
            if (expires_at := await sign_in_store.end(tx, request.proof.secret_sha256)) is None:
                raise _ended()
            owner = KeyOwner(key_id=place["id"], account_id=place["account_id"], email=email)
            return await _start(tx, owner, expires_at, caller)

    async def sign_out(self, request: pb.SignInProof, caller: Caller) -> pb.AuditWritten:
        owner = await self._holder(request.for_operator, request.key_sha256)
        async with self.db.transaction() as tx:
            if await sign_in_store.end(tx, request.secret_sha256):
                await _log(tx, "SignOut", owner, caller)
        return pb.AuditWritten()

    async def resolve_operator(self, request: ResolveKeyRequest, _: Caller) -> KeyOwner:
        return await self.operator(request.sha256)

    async def operator(self, sha256: bytes) -> KeyOwner:
        if (found := await sign_in_store.find_operator(self.db, sha256)) is None:
            raise wrong_admin_key()
        return KeyOwner(**found)

    async def _holder(self, for_operator: bool, sha256: bytes) -> KeyOwner:
        if not for_operator:
            return await self.identity.owner(sha256)
        if any(hmac.compare_digest(sha256, hash_key(each.get_secret_value())) for each in self.admin_keys):
            return KeyOwner()
        return await self.operator(sha256)

    async def _person(self, for_operator: bool, email: str) -> KeyOwner:
        if for_operator:
            if operator := await store.find_operator(self.db, email):
                return KeyOwner(key_id=operator["id"], email=email)
            raise SendyError("permission_denied", f"{email} is not an operator. Ask an operator to add that address.")
        if places := await store.list_memberships(self.db, email):
            return KeyOwner(key_id=places[0]["id"], account_id=places[0]["account_id"], email=email)
        message = f"{email} is not a member of any account. Ask an admin of the account to add that address."
        raise SendyError("permission_denied", message)


async def _start(tx: Queries, owner: KeyOwner, expires_at: datetime, caller: Caller) -> pb.SignedIn:
    secret = ("sendy_" if owner.account_id else OPERATOR_PREFIX) + secrets.token_hex(32)
    person = {"member_id" if owner.account_id else "operator_id": owner.key_id} if owner.email else {}
    if not await sign_in_store.add(tx, hash_key(secret), expires_at, **person):
        raise unknown_key()
    await _log(tx, "SignIn", owner, caller)
    return pb.SignedIn(secret=secret, owner=owner)


async def _log(tx: Queries, action: str, owner: KeyOwner, caller: Caller) -> None:
    door = "console" if owner.account_id else "operator-console"
    await audit_store.add(tx, entry_by(owner, caller.headers, action, door), "done")


def _ended() -> SendyError:
    return SendyError("unauthenticated", "That sign-in has ended. Sign in again.")
