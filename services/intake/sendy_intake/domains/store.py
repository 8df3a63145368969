"""The SQL of sender domains."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import delete as delete_from
from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy_common.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id, path_id
from sendy_intake.tables import dns_problems, domains

_NAME_LOCK_SPACE = 2
_KEYS_SAMPLED = 5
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
_WITH_PROBLEMS = select(*_DOMAIN, dns_problems.c.problems).outerjoin_from(
    domains, dns_problems, dns_problems.c.domain_id == domains.c.id
)


class Proofs(NamedTuple):
    token: str
    selector: str
    public_key: str
    sealed_private_key: bytes


async def lock_verified(tx: Queries, names: Iterable[str]) -> dict[tuple[str, str], Row]:
    """By account and name. None of them can be deleted or transferred until the transaction ends."""
    rows = await tx.fetch(
        """
        SELECT id, account_id, name, selector, sealed_private_key, clock_timestamp() AS now FROM domains
        WHERE name = ANY($1) AND status = 'verified' ORDER BY id FOR SHARE
        """,
        list(set(names)),
    )
    return {(row["account_id"], row["name"]): row for row in rows}


async def lock_name(tx: Queries, name: str) -> list[Row]:
    """Every account's row for a name. Whoever changes who holds it locks it first."""
    await tx.execute(select(func.pg_advisory_xact_lock(_NAME_LOCK_SPACE, func.hashtext(name))))
    return await tx.fetch(select(*_DOMAIN).where(domains.c.name == name).order_by(domains.c.id).with_for_update())


async def add(tx: Queries, account_id: str, name: str, proofs: Proofs) -> Row:
    new = insert(domains).values(id=new_id(), account_id=account_id, name=name, status="pending", **proofs._asdict())
    [domain] = await tx.fetch(new.returning(*_DOMAIN))
    return domain


async def trust(tx: Queries, domain_id: str) -> None:
    await tx.execute(update(domains).where(domains.c.id == domain_id).values(status="verified", trusted=True))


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


async def get(db: Queries, account_id: str, domain_id: str) -> Row:
    query = _WITH_PROBLEMS.where(domains.c.account_id == account_id, domains.c.id == path_id(domain_id, "domain"))
    row = await db.fetchrow(query)
    if row is None:
        raise not_found("domain")
    return row


async def list_for(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = _WITH_PROBLEMS.where(domains.c.account_id == account_id, domains.c.id < page.before)
    return await db.fetch(older.order_by(domains.c.id.desc()).limit(page.fetch))


async def delete(db: Queries, account_id: str, domain_id: str) -> None:
    own = delete_from(domains).where(domains.c.account_id == account_id, domains.c.id == path_id(domain_id, "domain"))
    if not await db.execute(own):
        raise not_found("domain")


async def sample_sealed_keys(db: Queries) -> list[bytes]:
    in_use = select(domains.c.sealed_private_key).where(domains.c.status != "transferred")
    return [row["sealed_private_key"] for row in await db.fetch(in_use.order_by(domains.c.id).limit(_KEYS_SAMPLED))]


async def take_due_for_recheck(db: Queries, every: timedelta, limit: int) -> list[Row]:
    """Every account's longest wait comes before any account's second longest."""
    since = domains.c.recheck_started_at
    due = (domains.c.status.in_(["verified", "unverified"]), ~domains.c.trusted, since < func.now() - every)
    turn = func.row_number().over(partition_by=domains.c.account_id, order_by=since)
    chosen = select(domains.c.id).where(*due).order_by(turn, since).limit(limit).correlate(None)
    free = select(domains.c.id).where(domains.c.id.in_(chosen), *due).with_for_update(skip_locked=True).cte()
    taken = update(domains).where(domains.c.id == free.c.id).values(recheck_started_at=func.now())
    return await db.fetch(taken.returning(*_DOMAIN))
