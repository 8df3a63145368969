"""Tells whom a key stands for, and notes that it was used."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.admin_pb2 import Account
from sendy.intake.v1.internal_pb2 import KeyOwner, ResolveKeyRequest
from sendy_common.db.database import Database
from sendy_common.rpc.auth import Caller, unexpired, unknown_key
from sendy_intake.accounts import key_store, store
from sendy_intake.accounts.key_limits import hidden


@dataclass
class Identity:
    """Every service asks here about each key in use, as its cache runs out. So no call has to report a use."""

    db: Database
    _used: dict[str, datetime] = field(default_factory=dict)

    async def owner(self, sha256: bytes, *, enforces_limits: bool = True) -> KeyOwner:
        row = await key_store.find_owner(self.db.send_path, (sha256, hidden(sha256)) if enforces_limits else (sha256,))
        if row is None:
            raise unknown_key()
        owner = unexpired(KeyOwner(**row))
        self._used[owner.key_id] = datetime.now(UTC)
        return owner

    async def save_uses(self) -> None:
        """Writes `last_used_at`, in one statement for all keys."""
        used, self._used = self._used, {}
        if not used:
            return
        try:
            await key_store.note_use(self.db, list(used), max(used.values()))
        except Exception:
            self._used = used | self._used
            raise

    async def resolve_key(self, request: ResolveKeyRequest, _: Caller) -> KeyOwner:
        return await self.owner(request.sha256, enforces_limits=request.enforces_limits)

    async def find_account(self, request: IdRequest, _: Caller) -> Account:
        return Account(**await store.get_account(self.db, request.id))
