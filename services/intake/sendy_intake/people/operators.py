"""The gRPC methods on operators and named admin keys."""

from dataclasses import dataclass
from operator import itemgetter

from sendy.common.v1.types_pb2 import Deleted, IdRequest, PageRequest
from sendy.intake.v1 import people_pb2 as pb
from sendy_common.db.database import Database
from sendy_common.errors import SendyError, not_found
from sendy_common.fields import Page, one_line, path_id
from sendy_common.fields.addresses import parse_address
from sendy_common.rpc import auditing
from sendy_common.rpc.auth import OPERATOR_PREFIX, Caller, hash_key
from sendy_common.rpc.creations import creation
from sendy_intake.people import access, store

MAX_NAME_LENGTH = 200


@dataclass
class Operators:
    db: Database

    async def create_operator(self, request: pb.CreateOperatorRequest, _: Caller) -> pb.Operator:
        operator = await store.add_operator(self.db, parse_address("email", request.email).key)
        auditing.note("email", operator["email"])
        return pb.Operator(**operator)

    async def list_operators(self, request: PageRequest, _: Caller) -> pb.OperatorList:
        page = Page.of(request)
        rows, cursor = page.cut(await store.list_operators(self.db, page), itemgetter("id"))
        return pb.OperatorList(data=[pb.Operator(**row) for row in rows], next_cursor=cursor)

    async def delete_operator(self, request: IdRequest, caller: Caller) -> Deleted:
        async with self.db.transaction() as tx:
            if (operator := await store.delete_operator(tx, path_id(request.id, "operator"))) is None:
                raise not_found("operator")
            await access.announce(tx, caller, operator["id"])
        auditing.note("email", operator["email"])
        return Deleted(deleted=True)

    async def create_admin_key(self, request: pb.CreateAdminKeyRequest, caller: Caller) -> pb.AdminKey:
        name, new = one_line("name", request.name.strip(), MAX_NAME_LENGTH, required=True), creation(request, caller)
        secret = OPERATOR_PREFIX + new.secret.hex()
        if (key := await store.add_admin_key(self.db, new.id, name, hash_key(secret), secret[-4:])) is None:
            raise SendyError("already_exists", "This request made a key that has since been revoked. Send a new one.")
        return pb.AdminKey(**key, secret=secret)

    async def list_admin_keys(self, request: PageRequest, _: Caller) -> pb.AdminKeyList:
        page = Page.of(request)
        rows, cursor = page.cut(await store.list_admin_keys(self.db, page), itemgetter("id"))
        return pb.AdminKeyList(data=[pb.AdminKey(**row) for row in rows], next_cursor=cursor)

    async def delete_admin_key(self, request: IdRequest, caller: Caller) -> Deleted:
        async with self.db.transaction() as tx:
            if (key := await store.revoke_admin_key(tx, path_id(request.id, "admin key"))) is None:
                raise not_found("admin key")
            await access.announce(tx, caller, key["id"])
        return Deleted(deleted=True)
