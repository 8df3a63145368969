"""The SQL of accounts."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement, delete, func, or_, select, true, update
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_common.errors import SendyError, not_found
from sendy_common.fields import Page, is_id, new_id, path_id
from sendy_common.fields.addresses import parse_domain
from sendy_intake.tables import accounts, api_keys, balances, domain_shares, domains, revoked_keys

_ACCOUNT = (
    *accounts.c["id", "name", "paused", "pause_reason", "created_at", "closed_at", "providers", "bulk_providers"],
    *accounts.c["paused_at", "retention_days", "erased_at"],
    select(balances.c.rate_limit).where(balances.c.account_id == accounts.c.id).label("rate_limit"),
)
_OPEN = accounts.c.closed_at.is_(None)


def _found(row: Row | None, what: str) -> Row:
    if row is None:
        raise not_found(what)
    return row


async def add_account(db: Queries, name: str, account_id: str = "") -> Row:
    """Safe to repeat under one id."""
    account_id = account_id or new_id()
    balance = insert(balances).values(account_id=account_id).on_conflict_do_nothing().cte()
    await db.execute(insert(accounts).values(id=account_id, name=name).on_conflict_do_nothing().add_cte(balance))
    return await get_account(db, account_id)


async def get_account(db: Queries, account_id: str) -> Row:
    query = select(*_ACCOUNT).where(accounts.c.id == path_id(account_id, "account"), _OPEN)
    return _found(await db.fetchrow(query), "account")


async def exists(db: Queries, account_id: str) -> bool:
    """Open or closed."""
    return await db.fetchrow(select(accounts.c.id).where(accounts.c.id == account_id)) is not None


async def is_open(db: Queries, account_id: str) -> bool:
    return await db.fetchrow(select(accounts.c.id).where(accounts.c.id == account_id, _OPEN)) is not None


async def list_accounts(
    db: Queries, page: Page, search: str = "", paused: bool | None = None, include_closed: bool = False
) -> list[Row]:
    older = select(*_ACCOUNT).where(accounts.c.id < page.before, true() if include_closed else _OPEN)
    if search:
        older = older.where(_matching(search))
    if paused is not None:
        older = older.where(accounts.c.paused == paused)
    return await db.fetch(older.order_by(accounts.c.id.desc()).limit(page.fetch))


def _matching(search: str) -> ColumnElement[bool]:
    ways = [accounts.c.name.icontains(search, autoescape=True)]
    if is_id(search):
        ways.append(accounts.c.id == search)
        ways += (accounts.c.id.in_(select(t.c.account_id).where(t.c.id == search)) for t in (api_keys, revoked_keys))
    with suppress(SendyError):
        having = select(domains.c.account_id).where(domains.c.name == parse_domain("search", search))
        ways.append(accounts.c.id.in_(having))
    return or_(*ways)


async def set_paused(tx: Queries, account_id: str, paused: bool, reason: str = "", *, automatic: bool = False) -> bool:
    """Tells whether that is a change. After a resumption, only later bounces count towards an automatic pause."""
    since = func.clock_timestamp() if paused else None
    other = update(accounts).where(accounts.c.id == account_id, accounts.c.paused != paused, _OPEN)
    changed = other.values(paused=paused, pause_reason=reason, auto_paused=automatic, paused_at=since)
    return await tx.execute(changed if paused else changed.values(counted_since=func.clock_timestamp())) > 0


async def update_account(tx: Queries, account_id: str, changes: Mapping[str, Any]) -> None:
    """`changes` is by column."""
    await tx.execute(update(accounts).where(accounts.c.id == account_id, _OPEN).values(**changes))


async def set_rate_limit(tx: Queries, account_id: str, rate_limit: int) -> None:
    """A new limit starts free of debt."""
    other = update(balances).where(balances.c.account_id == account_id, balances.c.rate_limit != rate_limit)
    await tx.execute(other.values(rate_limit=rate_limit, rate_clear_at=func.now(), bulk_rate_clear_at=func.now()))


async def close_account(tx: Queries, account_id: str) -> None:
    # Domains first and in id order, as a send locks them.
    owned = domains.c.account_id == account_id
    await tx.execute(select(domains.c.id).where(owned).order_by(domains.c.id).with_for_update())
    await tx.execute(delete(domains).where(owned))
    await tx.execute(delete(domain_shares).where(domain_shares.c.account_id == account_id))
    await tx.execute(update(accounts).where(accounts.c.id == account_id).values(closed_at=func.now()))


async def note_closure(tx: Queries, account_id: str, *, erase: bool) -> None:
    erasing = {"erasing": True, "erased_at": None} if erase else {}
    await tx.execute(update(accounts).where(accounts.c.id == account_id).values(closure_announced=True, **erasing))


async def take_unannounced(tx: Queries, limit: int) -> list[str]:
    """Closed accounts that no event has told of."""
    untold = select(accounts.c.id).where(~_OPEN, ~accounts.c.closure_announced).limit(limit)
    taken = update(accounts).where(accounts.c.id.in_(untold.correlate(None))).values(closure_announced=True)
    return [row["id"] for row in await tx.fetch(taken.returning(accounts.c.id))]
