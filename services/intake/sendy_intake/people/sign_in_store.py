"""The SQL of sign-ins. Removing a member or an operator deletes theirs, by a foreign key."""

from datetime import datetime

from sqlalchemy import delete, func, insert, literal, select, union_all, update

from sendy_common.db.database import Queries, Row
from sendy_intake.tables import admin_keys, members, operators, sign_ins

_CURRENT = sign_ins.c.expires_at > func.now()


async def add(
    tx: Queries, sha256: bytes, expires_at: datetime, member_id: str | None = None, operator_id: str | None = None
) -> bool:
    """With neither id, it is the sign-in of a key. False if the person has just been removed."""
    if person_id := member_id or operator_id:
        people = members if member_id else operators
        if not await tx.execute(update(people).where(people.c.id == person_id).values(last_signed_in_at=func.now())):
            return False
    new = {"secret_sha256": sha256, "expires_at": expires_at, "member_id": member_id, "operator_id": operator_id}
    await tx.execute(insert(sign_ins).values(new))
    return True


async def is_current(db: Queries, sha256: bytes) -> bool:
    return (
        await db.fetchrow(select(sign_ins.c.expires_at).where(sign_ins.c.secret_sha256 == sha256, _CURRENT)) is not None
    )


async def end(db: Queries, sha256: bytes) -> datetime | None:
    """Returns when it would have expired, or None if it had ended."""
    ending = delete(sign_ins).where(sign_ins.c.secret_sha256 == sha256, _CURRENT)
    expires_at: datetime | None = await db.fetchval(ending.returning(sign_ins.c.expires_at))
    return expires_at


async def end_all(db: Queries) -> int:
    return await db.execute(delete(sign_ins).where(_CURRENT))


async def delete_expired(db: Queries) -> None:
    await db.execute(delete(sign_ins).where(~_CURRENT))


async def find_operator(db: Queries, sha256: bytes) -> Row | None:
    """Whom a named admin key or an operator's sign-in stands for, as the fields of `KeyOwner`."""
    key = select(admin_keys.c.id.label("key_id"), admin_keys.c.name.label("key_name"), literal("").label("email"))
    key = key.where(admin_keys.c.secret_sha256 == sha256, admin_keys.c.revoked_at.is_(None))
    person = select(operators.c.id, literal(""), operators.c.email)
    person = person.join(sign_ins, sign_ins.c.operator_id == operators.c.id)
    return await db.fetchrow(union_all(key, person.where(sign_ins.c.secret_sha256 == sha256, _CURRENT)))
