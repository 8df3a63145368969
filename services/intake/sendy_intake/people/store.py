"""The SQL of members, operators and named admin keys."""

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page, new_id
from sendy_intake.tables import accounts, admin_keys, members, operators

_MEMBER = members.c["id", "email", "role", "created_at", "last_signed_in_at"]
_ADMIN_KEY = admin_keys.c["id", "name", "hint", "created_at"]


def _member(account_id: str, member_id: str) -> ColumnElement[bool]:
    return (members.c.account_id == account_id) & (members.c.id == member_id)


async def add_member(db: Queries, account_id: str, email: str, role: str) -> Row:
    """Or finds the one that is there, with the role that they have."""
    new = insert(members).values(id=new_id(), account_id=account_id, email=email, role=role)
    either = new.on_conflict_do_update(index_elements=["email", "account_id"], set_={"email": email})
    [member] = await db.fetch(either.returning(*_MEMBER))
    return member


async def count_members(db: Queries, account_id: str) -> int:
    return int(await db.fetchval(select(func.count()).where(members.c.account_id == account_id)))


async def list_members(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = select(*_MEMBER).where(members.c.account_id == account_id, members.c.id < page.before)
    return await db.fetch(older.order_by(members.c.id.desc()).limit(page.fetch))


async def role_of(db: Queries, account_id: str, member_id: str) -> str | None:
    member = await db.fetchrow(select(members.c.role).where(_member(account_id, member_id)))
    return member["role"] if member else None


async def set_role(db: Queries, account_id: str, member_id: str, role: str) -> Row | None:
    changing = update(members).where(_member(account_id, member_id)).values(role=role)
    return await db.fetchrow(changing.returning(*_MEMBER))


async def delete_member(db: Queries, account_id: str, member_id: str) -> Row | None:
    return await db.fetchrow(delete(members).where(_member(account_id, member_id)).returning(*_MEMBER))


async def list_memberships(db: Queries, email: str) -> list[Row]:
    """In open accounts. The one that was last used comes first, and then the oldest."""
    places = select(*members.c["id", "account_id", "role"], accounts.c.name.label("account_name"))
    places = places.join(accounts, accounts.c.id == members.c.account_id)
    places = places.where(members.c.email == email, accounts.c.closed_at.is_(None))
    return await db.fetch(places.order_by(members.c.last_signed_in_at.desc().nulls_last(), members.c.id))


async def add_operator(db: Queries, email: str) -> Row:
    """Or finds the one that is there."""
    new = insert(operators).values(id=new_id(), email=email)
    either = new.on_conflict_do_update(index_elements=["email"], set_={"email": email})
    [operator] = await db.fetch(either.returning(operators))
    return operator


async def find_operator(db: Queries, email: str) -> Row | None:
    return await db.fetchrow(select(operators).where(operators.c.email == email))


async def list_operators(db: Queries, page: Page) -> list[Row]:
    older = select(operators).where(operators.c.id < page.before)
    return await db.fetch(older.order_by(operators.c.id.desc()).limit(page.fetch))


async def delete_operator(db: Queries, operator_id: str) -> Row | None:
    return await db.fetchrow(delete(operators).where(operators.c.id == operator_id).returning(operators))


async def add_admin_key(db: Queries, key_id: str, name: str, sha256: bytes, hint: str) -> Row | None:
    """Safe to repeat under one id. None if that key has been revoked since."""
    new = insert(admin_keys).values(id=key_id, name=name, secret_sha256=sha256, hint=hint)
    await db.execute(new.on_conflict_do_nothing())
    return await db.fetchrow(select(*_ADMIN_KEY).where(admin_keys.c.id == key_id, admin_keys.c.revoked_at.is_(None)))


async def list_admin_keys(db: Queries, page: Page) -> list[Row]:
    older = select(*_ADMIN_KEY).where(admin_keys.c.id < page.before, admin_keys.c.revoked_at.is_(None))
    return await db.fetch(older.order_by(admin_keys.c.id.desc()).limit(page.fetch))


async def revoke_admin_key(db: Queries, key_id: str) -> Row | None:
    """Its row stays, so that a repeat of the request that made it cannot bring it back."""
    current = update(admin_keys).where(admin_keys.c.id == key_id, admin_keys.c.revoked_at.is_(None))
    return await db.fetchrow(current.values(revoked_at=func.now()).returning(*_ADMIN_KEY))
