"""The SQL of sender domains."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Text, cast, exists, func, select, update
from sqlalchemy import delete as delete_from
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id, path_id
from sendy_common.secrets.key_check import sample_sealed
from sendy_intake.tables import domains

_NAME_LOCK_SPACE = 2
_DOMAIN = domains.c[
    "id",
    "account_id",
    "name",
    "status",
    "trusted",
    "token",
    "selector",
    "public_key",
    "found",
    "created_at",
    "checked_at",
    "subdomains",
    "problems",
    "next_selector",
    "next_public_key",
    "previous_selector",
    "rotated_at",
]
_OWNED = ("verified", "unverified")
_other = domains.alias("other")
_RIVAL = exists().where(_other.c.name == domains.c.name, _other.c.id != domains.c.id, _other.c.status.in_(_OWNED))
_IN_FULL = select(*_DOMAIN, _RIVAL.label("held_by_another"), _RIVAL.where(_other.c.trusted).label("locked"))
_NEXT_KEY = domains.c["next_selector", "next_public_key", "sealed_next_private_key"]


class DkimKey(NamedTuple):
    selector: str
    public_key: str
    sealed_private_key: bytes


class Proofs(NamedTuple):
    token: str
    selector: str
    public_key: str
    sealed_private_key: bytes

    @property
    def key(self) -> DkimKey:
        return DkimKey(self.selector, self.public_key, self.sealed_private_key)


def owner_among(rows: Iterable[Row]) -> Row | None:
    return next((row for row in rows if row["status"] in _OWNED), None)


async def lock_name(tx: Queries, name: str) -> list[Row]:
    """Every account's row for a name. Whoever changes who owns it locks it first."""
    await tx.execute(select(func.pg_advisory_xact_lock(_NAME_LOCK_SPACE, func.hashtext(name))))
    return await tx.fetch(select(*_DOMAIN).where(domains.c.name == name).order_by(domains.c.id).with_for_update())


async def lock(tx: Queries, account_id: str, domain_id: str) -> Row:
    """Waits for the sends that rely on it."""
    own = domains.c.account_id == account_id, domains.c.id == path_id(domain_id, "domain")
    await tx.execute(select(domains.c.id).where(*own).with_for_update())
    return await get(tx, account_id, domain_id)


async def add(tx: Queries, account_id: str, name: str, proofs: Proofs) -> Row:
    new = insert(domains).values(id=new_id(), account_id=account_id, name=name, status="pending", **proofs._asdict())
    [domain] = await tx.fetch(new.returning(*_DOMAIN))
    return domain


async def _change(tx: Queries, domain_id: str, **columns: Any) -> None:
    await tx.execute(update(domains).where(domains.c.id == domain_id).values(columns))


async def trust(tx: Queries, domain_id: str) -> None:
    await _change(tx, domain_id, status="verified", trusted=True)


async def cover_subdomains(tx: Queries, domain_id: str, covers: bool) -> None:
    await _change(tx, domain_id, subdomains=covers)


async def set_key(tx: Queries, domain_id: str, key: DkimKey) -> None:
    await _change(tx, domain_id, **key._asdict(), **_unchecked("dkim"))


async def note_rotation(tx: Queries, domain_id: str, previous_selector: str) -> None:
    await _change(tx, domain_id, previous_selector=previous_selector, rotated_at=func.now())


async def set_next_key(tx: Queries, domain_id: str, key: DkimKey) -> None:
    await _change(tx, domain_id, **dict(zip(_NEXT_KEY.keys(), key, strict=True)), **_unchecked("next_dkim"))


async def take_next_key(tx: Queries, domain_id: str) -> DkimKey | None:
    """For a domain that is locked."""
    row = await tx.fetchrow(select(*_NEXT_KEY).where(domains.c.id == domain_id, domains.c.next_selector.is_not(None)))
    await _change(tx, domain_id, **dict.fromkeys(_NEXT_KEY.keys()))
    return DkimKey(*row.values()) if row else None


def _unchecked(purpose: str) -> Row:
    problems = domains.c.problems.op("-")(cast(purpose, Text))
    return {"found": func.array_remove(domains.c.found, purpose), "problems": problems}


async def record_check(
    tx: Queries, domain_id: str, status: str, found: Sequence[str], problems: Mapping[str, Mapping[str, str]]
) -> None:
    checked = {
        "status": status,
        "found": list(found),
        "problems": problems,
        "checked_at": func.now(),
        "recheck_started_at": func.now(),
    }
    await _change(tx, domain_id, **checked)


async def mark_transferred(tx: Queries, domain_id: str) -> None:
    void: Row = {"token": "", "sealed_private_key": b"", "found": [], **dict.fromkeys(_NEXT_KEY.keys())}
    await _change(tx, domain_id, status="transferred", trusted=False, subdomains=False, **void)


async def get(db: Queries, account_id: str, domain_id: str) -> Row:
    query = _IN_FULL.where(domains.c.account_id == account_id, domains.c.id == path_id(domain_id, "domain"))
    row = await db.fetchrow(query)
    if row is None:
        raise not_found("domain")
    return row


async def list_for(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = _IN_FULL.where(domains.c.account_id == account_id, domains.c.id < page.before)
    return await db.fetch(older.order_by(domains.c.id.desc()).limit(page.fetch))


async def delete(db: Queries, account_id: str, domain_id: str) -> None:
    own = delete_from(domains).where(domains.c.account_id == account_id, domains.c.id == path_id(domain_id, "domain"))
    if not await db.execute(own):
        raise not_found("domain")


async def sample_sealed_keys(db: Queries) -> dict[str, bytes]:
    in_use = select(*domains.c["id", "sealed_private_key"]).where(domains.c.status != "transferred")
    return await sample_sealed(db, in_use)


async def count_by_status(db: Queries) -> dict[str, int]:
    rows = await db.fetch(select(domains.c.status, func.count().label("count")).group_by(domains.c.status))
    return {row["status"]: row["count"] for row in rows}


async def count_next_keys(db: Queries) -> int:
    return int(await db.fetchval(select(func.count(domains.c.next_selector))))


async def take_due_for_recheck(db: Queries, every: timedelta, limit: int) -> list[Row]:
    """Every account's longest wait comes before any account's second longest.

    A trusted domain is looked at only while it has a next key.
    """
    since = domains.c.recheck_started_at
    needs_dns = ~domains.c.trusted | domains.c.next_selector.is_not(None)
    due = (domains.c.status.in_(_OWNED), needs_dns, since < func.now() - every)
    turn = func.row_number().over(partition_by=domains.c.account_id, order_by=since)
    chosen = select(domains.c.id).where(*due).order_by(turn, since).limit(limit).correlate(None)
    free = select(domains.c.id).where(domains.c.id.in_(chosen), *due).with_for_update(skip_locked=True).cte()
    taken = update(domains).where(domains.c.id == free.c.id).values(recheck_started_at=func.now())
    return await db.fetch(taken.returning(*_DOMAIN))
