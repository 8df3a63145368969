"""The SQL of shares, which let other accounts send from a domain."""

from sqlalchemy import ColumnElement, delete, func, select, union_all
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page, new_id
from sendy_intake.tables import accounts, domain_shares, domains

_share = domain_shares.c
_IN_FORCE = (
    select(
        _share.id,
        domains.c.name,
        _share.account_id,
        domains.c.account_id.label("owner_account_id"),
        domains.c.status,
        domains.c.subdomains,
        _share.created_at,
    )
    .join_from(domain_shares, domains, domains.c.id == _share.domain_id)
    .join(accounts, accounts.c.id == _share.account_id)
    .where(accounts.c.closed_at.is_(None), domains.c.status != "transferred")
)


def _one(domain_id: str, account_id: str) -> ColumnElement[bool]:
    return (_share.domain_id == domain_id) & (_share.account_id == account_id)


async def add(tx: Queries, domain_id: str, account_id: str) -> Row | None:
    """Or finds the share that is there. None if the account has just been closed."""
    new = insert(domain_shares).values(id=new_id(), domain_id=domain_id, account_id=account_id)
    await tx.execute(new.on_conflict_do_nothing())
    return await tx.fetchrow(_IN_FORCE.where(_one(domain_id, account_id)))


async def count(db: Queries, domain_id: str | None = None) -> int:
    shares = _IN_FORCE.where(_share.domain_id == domain_id) if domain_id else _IN_FORCE
    return int(await db.fetchval(select(func.count()).select_from(shares.subquery())))


async def end(tx: Queries, domain_id: str, account_id: str) -> str | None:
    """Returns its id, if there was one."""
    share_id: str | None = await tx.fetchval(
        delete(domain_shares).where(_one(domain_id, account_id)).returning(_share.id)
    )
    return share_id


async def end_by_id(tx: Queries, share_id: str) -> bool:
    return await tx.execute(delete(domain_shares).where(_share.id == share_id)) > 0


async def end_all(tx: Queries, domain_id: str) -> list[str]:
    """Returns the accounts that had one."""
    ended = await tx.fetch(delete(domain_shares).where(_share.domain_id == domain_id).returning(_share.account_id))
    return [row["account_id"] for row in ended]


async def list_of_domain(db: Queries, name: str, page: Page) -> list[Row]:
    older = _IN_FORCE.where(domains.c.name == name, _share.id < page.before)
    return await db.fetch(older.order_by(_share.id.desc()).limit(page.fetch))


async def list_of_account(db: Queries, account_id: str, page: Page) -> list[Row]:
    """Those that it was given, and those of its own domains."""
    older = _IN_FORCE.where(_share.id < page.before)
    both = union_all(older.where(_share.account_id == account_id), older.where(domains.c.account_id == account_id))
    return await db.fetch(both.order_by(both.selected_columns.id.desc()).limit(page.fetch))
