"""Tells whom a key stands for, and notes that it was used."""

from datetime import UTC, datetime

from cachetools import LRUCache

from sendy.common.v1.types_pb2 import IdRequest
from sendy.intake.v1.admin_pb2 import Account
from sendy.intake.v1.internal_pb2 import KeyOwner, ResolveKeyRequest
from sendy_common.db.database import Database, Row
from sendy_common.fairness.batcher import Batcher
from sendy_common.rpc.auth import Caller, unexpired, unknown_key
from sendy_intake.accounts import key_store, store

MAX_KNOWN_KEYS = 100_000


class Identity:
    """Every service asks here about each key in use, as its cache runs out. So no call has to report a use.

    Look-ups go in batches, on one connection. Keys that have worked before take turns with all the others, so a flood
    of made-up keys slows neither them nor the sends.
    """

    def __init__(self, db: Database) -> None:
        self.db = db
        self._used: dict[str, datetime] = {}
        self._known: LRUCache[bytes, None] = LRUCache(MAX_KNOWN_KEYS)
        self._look_ups = Batcher(self._find, account_of=lambda sha256: "known" if sha256 in self._known else "other")

    async def _find(self, hashes: list[bytes]) -> list[Row | None]:
        found = await key_store.find_owners(self.db.send_path, hashes)
        self._known.update(dict.fromkeys(found))
        return [found.get(each) for each in hashes]

    async def owner(self, sha256: bytes) -> KeyOwner:
        row = await self._look_ups.submit(sha256)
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
        return await self.owner(request.sha256)

    async def find_account(self, request: IdRequest, _: Caller) -> Account:
        return Account(**await store.get_account(self.db, request.id))
