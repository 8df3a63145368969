"""The SQL of accounts and API keys."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import case, delete, func, insert, select, update

from sendy_common.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id, path_id
from sendy_intake.tables import accounts, api_keys, domains

_ACCOUNT = accounts.c["id", "name", "paused", "rate_limit", "created_at", "providers", "bulk_providers"]
_KEY = api_keys.c["id", "name", "scope", "created_at"]
_OPEN = accounts.c.closed_at.is_(None)


def _found(row: Row | None, what: str) -> Row:
    if row is None:
        raise not_found(what)
    return row


async def add_account(db: Queries, name: str) -> Row:
    [account] = await db.fetch(insert(accounts).values(id=new_id(), name=name).returning(*_ACCOUNT))
    return account


async def get_account(db: Queries, account_id: str) -> Row:
    query = select(*_ACCOUNT).where(accounts.c.id == path_id(account_id, "account"), _OPEN)
    return _found(await db.fetchrow(query), "account")


async def list_accounts(db: Queries, page: Page) -> list[Row]:
    older = select(*_ACCOUNT).where(accounts.c.id < page.before, _OPEN)
    return await db.fetch(older.order_by(accounts.c.id.desc()).limit(page.fetch))


async def update_account(db: Queries, account_id: str, changes: Mapping[str, Any]) -> Row:
    """`changes` is by column. A new rate limit starts free of debt."""
    change = update(accounts).where(accounts.c.id == path_id(account_id, "account"), _OPEN).values(**changes)
    if "rate_limit" in changes:
        is_new = accounts.c.rate_limit != changes["rate_limit"]
        clocks = accounts.c["rate_clear_at", "bulk_rate_clear_at"]
        change = change.values({clock: case((is_new, func.now()), else_=clock) for clock in clocks})
    return _found(await db.fetchrow(change.returning(*_ACCOUNT)), "account")


async def close_account(tx: Queries, account_id: str) -> None:
    # Domains first and in id order, as a send locks them.
    owned = domains.c.account_id == account_id
    await tx.execute(select(domains.c.id).where(owned).order_by(domains.c.id).with_for_update())
    await tx.execute(delete(domains).where(owned))
    await tx.execute(delete(api_keys).where(api_keys.c.account_id == account_id))
    await tx.execute(update(accounts).where(accounts.c.id == account_id).values(closed_at=func.now(), paused=False))


async def add_key(db: Queries, account_id: str, name: str, scope: str, sha256: bytes) -> Row:
    new = insert(api_keys).values(id=new_id(), account_id=account_id, name=name, scope=scope, sha256=sha256)
    [key] = await db.fetch(new.returning(*_KEY))
    return key


async def get_key(db: Queries, account_id: str, key_id: str) -> Row:
    query = select(*_KEY).where(api_keys.c.account_id == account_id, api_keys.c.id == path_id(key_id, "API key"))
    return _found(await db.fetchrow(query), "API key")


async def list_keys(db: Queries, account_id: str, page: Page) -> list[Row]:
    older = select(*_KEY).where(api_keys.c.account_id == account_id, api_keys.c.id < page.before)
    return await db.fetch(older.order_by(api_keys.c.id.desc()).limit(page.fetch))


async def delete_key(db: Queries, account_id: str, key_id: str) -> None:
    own = delete(api_keys).where(api_keys.c.account_id == account_id, api_keys.c.id == path_id(key_id, "API key"))
    if not await db.execute(own):
        raise not_found("API key")


async def find_key_owner(send_path: Queries, sha256: bytes) -> Row | None:
    return await send_path.fetchrow(
        """
        SELECT account_id, scope, owner.name AS account_name FROM api_keys,
            LATERAL (SELECT name, closed_at FROM accounts WHERE accounts.id = account_id OFFSET 0) owner
        WHERE sha256 = $1 AND closed_at IS NULL
        """,
        sha256,
    )
