"""The SQL of sender domains."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Text, cast, exists, func, select, update
from sqlalchemy import delete as delete_from
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id, path_id
from sendy_common.secrets.key_check import sample_sealed
from sendy_intake.tables import covering_domains, dns_problems, domains, next_dkim_keys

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
]
_HELD = ("verified", "unverified")
_other = domains.alias("other")
_IN_FULL = (
    select(
        *_DOMAIN,
        dns_problems.c.problems,
        covering_domains.c.domain_id.is_not(None).label("subdomains"),
        next_dkim_keys.c.selector.label("next_selector"),
        next_dkim_keys.c.public_key.label("next_public_key"),
        exists()
        .where(_other.c.name == domains.c.name, _other.c.id != domains.c.id, _other.c.status.in_(_HELD))
        .label("held_by_another"),
    )
    .outerjoin_from(domains, dns_problems, dns_problems.c.domain_id == domains.c.id)
    .outerjoin(covering_domains, covering_domains.c.domain_id == domains.c.id)
    .outerjoin(next_dkim_keys, next_dkim_keys.c.domain_id == domains.c.id)
)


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


def holder_among(rows: Iterable[Row]) -> Row | None:
    return next((row for row in rows if row["status"] in _HELD), None)


async def lock_name(tx: Queries, name: str) -> list[Row]:
    """Every account's row for a name. Whoever changes who holds it locks it first."""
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


async def trust(tx: Queries, domain_id: str) -> None:
    await tx.execute(update(domains).where(domains.c.id == domain_id).values(status="verified", trusted=True))


async def cover_subdomains(tx: Queries, domain_id: str, covers: bool) -> None:
    if covers:
        await tx.execute(insert(covering_domains).values(domain_id=domain_id).on_conflict_do_nothing())
    else:
        await tx.execute(delete_from(covering_domains).where(covering_domains.c.domain_id == domain_id))


async def set_key(tx: Queries, domain_id: str, key: DkimKey) -> None:
    await tx.execute(update(domains).where(domains.c.id == domain_id).values(key._asdict()))
    await _forget_check(tx, domain_id, "dkim")


async def set_next_key(tx: Queries, domain_id: str, key: DkimKey) -> None:
    new = insert(next_dkim_keys).values(domain_id=domain_id, **key._asdict())
    await tx.execute(new.on_conflict_do_update(index_elements=["domain_id"], set_=key._asdict()))
    await _forget_check(tx, domain_id, "next_dkim")


async def take_next_key(tx: Queries, domain_id: str) -> DkimKey | None:
    taken = delete_from(next_dkim_keys).where(next_dkim_keys.c.domain_id == domain_id)
    row = await tx.fetchrow(taken.returning(*next_dkim_keys.c[DkimKey._fields]))
    return DkimKey(**row) if row else None


async def _forget_check(tx: Queries, domain_id: str, purpose: str) -> None:
    found = func.array_remove(domains.c.found, purpose)
    await tx.execute(update(domains).where(domains.c.id == domain_id).values(found=found))
    problems = dns_problems.c.problems.op("-")(cast(purpose, Text))
    await tx.execute(update(dns_problems).where(dns_problems.c.domain_id == domain_id).values(problems=problems))


async def record_check(
    tx: Queries, domain_id: str, status: str, found: Sequence[str], problems: Mapping[str, str]
) -> None:
    checked = {"status": status, "found": list(found), "checked_at": func.now(), "recheck_started_at": func.now()}
    await tx.execute(update(domains).where(domains.c.id == domain_id).values(checked))
    new = insert(dns_problems).values(domain_id=domain_id, problems=problems)
    changed = dns_problems.c.problems != new.excluded.problems
    await tx.execute(
        new.on_conflict_do_update(index_elements=["domain_id"], set_={"problems": new.excluded.problems}, where=changed)
    )


async def mark_transferred(tx: Queries, domain_id: str) -> None:
    voided = update(domains).values(status="transferred", trusted=False, token="", sealed_private_key=b"", found=[])
    await tx.execute(voided.where(domains.c.id == domain_id))
    await cover_subdomains(tx, domain_id, False)
    await take_next_key(tx, domain_id)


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
    return int(await db.fetchval(select(func.count()).select_from(next_dkim_keys)))


async def take_due_for_recheck(db: Queries, every: timedelta, limit: int) -> list[Row]:
    """Every account's longest wait comes before any account's second longest.

    A trusted domain is looked at only while it has a next key.
    """
    since = domains.c.recheck_started_at
    needs_dns = ~domains.c.trusted | domains.c.id.in_(select(next_dkim_keys.c.domain_id))
    due = (domains.c.status.in_(_HELD), needs_dns, since < func.now() - every)
    turn = func.row_number().over(partition_by=domains.c.account_id, order_by=since)
    chosen = select(domains.c.id).where(*due).order_by(turn, since).limit(limit).correlate(None)
    free = select(domains.c.id).where(domains.c.id.in_(chosen), *due).with_for_update(skip_locked=True).cte()
    taken = update(domains).where(domains.c.id == free.c.id).values(recheck_started_at=func.now())
    return await db.fetch(taken.returning(*_DOMAIN))
