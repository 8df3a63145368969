"""The SQL of API keys. Revoking one moves it to `revoked_keys`, since a leak may come to light later."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Text, any_, cast, delete, func, insert, literal, select, union_all, update

from sendy_common.db.column_types import Id
from sendy_common.db.database import Blobs, Queries, Row
from sendy_common.fields import Page
from sendy_intake.tables import api_keys, members, revoked_keys

_SHOWN = api_keys.c["id", "name", "scope", "created_at", "expires_at", "domains", "hint", "last_used_at", "created_by"]


def among(column: ColumnElement[str], ids: Sequence[str]) -> ColumnElement[bool]:
    return column == any_(literal(list(ids), ARRAY(Id)))


async def lock_keys(tx: Queries, account_id: str) -> None:
    """Keys are made and revoked in turn, so that none is born to a key that is being revoked."""
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(f"keys of {account_id}", 0))))


async def count(db: Queries, account_id: str) -> int:
    return int(await db.fetchval(select(func.count()).where(api_keys.c.account_id == account_id)))


async def was_revoked(db: Queries, key_id: str) -> bool:
    return await db.fetchrow(select(revoked_keys.c.id).where(revoked_keys.c.id == key_id)) is not None


async def add(db: Queries, account_id: str, **columns: Any) -> Row:
    [key] = await db.fetch(insert(api_keys).values(account_id=account_id, **columns).returning(*_SHOWN))
    return key


async def get(db: Queries, account_id: str, key_id: str) -> Row | None:
    return await db.fetchrow(select(*_SHOWN).where(api_keys.c.account_id == account_id, api_keys.c.id == key_id))


async def is_admin(db: Queries, member_id: str) -> bool:
    return bool(await db.fetchval(select(members.c.role == "admin").where(members.c.id == member_id)))


async def list_page(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = select(*_SHOWN).where(api_keys.c.account_id == account_id, api_keys.c.id < page.before)
    return await db.fetch(older.order_by(api_keys.c.id.desc()).limit(page.fetch))


async def revoke(tx: Queries, account_id: str, key_ids: Sequence[str] | None) -> list[Row]:
    """None means all. Returns those that were not revoked before."""
    own = delete(api_keys).where(api_keys.c.account_id == account_id)
    chosen = own if key_ids is None else own.where(among(api_keys.c.id, key_ids))
    gone = chosen.returning(*api_keys.c["id", "account_id", "name", "scope", "created_by"]).cte()
    kept = insert(revoked_keys).from_select(gone.c.keys(), select(gone))
    return await tx.fetch(kept.returning(*revoked_keys.c["id", "name", "scope"]))


async def with_descendants(tx: Queries, account_id: str, key_id: str) -> list[str]:
    """The key, those that it made, and theirs, revoked or not. Oldest first, and empty if there is no such key."""
    every = union_all(*(select(*table.c["id", "account_id", "created_by"]) for table in (api_keys, revoked_keys)))
    first, later = every.subquery(), every.subquery()
    line = select(first.c.id).where(first.c.id == key_id, first.c.account_id == account_id).cte(recursive=True)
    # Each step must be an index probe. If one key made most of the others, statistics would say to read them all.
    await tx.execute(select(func.set_config("enable_seqscan", "off", True)))
    made = select(later.c.id).where(later.c.created_by == cast(line.c.id, Text)).offset(0).lateral()
    line = line.union(select(made.c.id).select_from(line.join(made, literal(True))))
    return [row["id"] for row in await tx.fetch(select(line.c.id).order_by(line.c.id))]


async def mark_leaked(tx: Queries, account_id: str, key_ids: Sequence[str]) -> list[Row]:
    """For revoked keys. Returns those that were not known to have leaked."""
    own = update(revoked_keys).where(revoked_keys.c.account_id == account_id, among(revoked_keys.c.id, key_ids))
    marked = own.where(revoked_keys.c.leaked_at.is_(None)).values(leaked_at=func.now())
    return await tx.fetch(marked.returning(*revoked_keys.c["id", "name", "scope"]))


async def set_tracing(tx: Queries, account_id: str, key_id: str, tracing: bool) -> bool:
    """False if the account has no such revoked key."""
    own = update(revoked_keys).where(revoked_keys.c.account_id == account_id, revoked_keys.c.id == key_id)
    return await tx.execute(own.values(tracing=tracing)) > 0


async def list_tracing(db: Queries, older_than: timedelta) -> list[Row]:
    waiting = revoked_keys.c.tracing, ~revoked_keys.c.leaked_at.between(func.now() - older_than, func.now())
    return await db.fetch(select(*revoked_keys.c["account_id", "id"]).where(*waiting))


async def note_use(db: Queries, key_ids: Sequence[str], at: datetime) -> None:
    """Skips a key that is being revoked, or noted by another replica."""
    free = select(api_keys.c.id).where(among(api_keys.c.id, key_ids)).with_for_update(skip_locked=True)
    used = update(api_keys).where(api_keys.c.id == any_(func.array(free.correlate(None).scalar_subquery())))
    await db.execute(used.values(last_used_at=func.greatest(api_keys.c.last_used_at, at)))


async def find_owners(send_path: Queries, hashes: Sequence[bytes]) -> dict[bytes, Row]:
    """A member's sign-in counts as a key, with the member's id and the scope of their role."""
    rows = await send_path.fetch(
        """
        SELECT secret_sha256, key_id, account_id, scope, domains, expires_at, key_name, email,
            owner.name AS account_name
        FROM (
            SELECT secret_sha256, id AS key_id, account_id, scope, domains, expires_at, name AS key_name, '' AS email
            FROM api_keys WHERE secret_sha256 = ANY($1::bytea[])
            UNION ALL
            SELECT secret_sha256, members.id, account_id,
                CASE role WHEN 'admin' THEN 'full' WHEN 'support' THEN 'support' ELSE 'read' END,
                '{}', expires_at, '', email
            FROM sign_ins JOIN members ON members.id = member_id WHERE secret_sha256 = ANY($1::bytea[])
        ) holder, LATERAL (SELECT name, closed_at FROM accounts WHERE accounts.id = account_id OFFSET 0) owner
        WHERE closed_at IS NULL
        """,
        Blobs(hashes),
    )
    return {row.pop("secret_sha256"): row for row in rows}
