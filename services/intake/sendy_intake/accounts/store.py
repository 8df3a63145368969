"""The SQL of accounts and API keys."""

from sendy_common.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id, path_id

_ACCOUNT = "id, name, paused, rate_limit, created_at"
_KEY = "id, name, scope, created_at"


def _found(row: Row | None, what: str) -> Row:
    if row is None:
        raise not_found(what)
    return row


async def add_account(db: Queries, name: str) -> Row:
    [account] = await db.fetch(f"INSERT INTO accounts (id, name) VALUES ($1, $2) RETURNING {_ACCOUNT}", new_id(), name)
    return account


async def get_account(db: Queries, account_id: str) -> Row:
    query = f"SELECT {_ACCOUNT} FROM accounts WHERE id = $1 AND closed_at IS NULL"
    return _found(await db.fetchrow(query, path_id(account_id, "account")), "account")


async def list_accounts(db: Queries, page: Page) -> list[Row]:
    return await db.fetch(
        f"SELECT {_ACCOUNT} FROM accounts WHERE id < $1 AND closed_at IS NULL ORDER BY id DESC LIMIT $2",
        page.before,
        page.fetch,
    )


async def update_account(
    db: Queries, account_id: str, name: str | None, paused: bool | None, rate_limit: int | None
) -> Row:
    """A new rate limit starts free of debt."""
    row = await db.fetchrow(
        f"""
        UPDATE accounts SET name = coalesce($2, name), paused = coalesce($3, paused),
            rate_limit = coalesce($4, rate_limit),
            rate_clear_at = CASE WHEN rate_limit <> $4 THEN now() ELSE rate_clear_at END
        WHERE id = $1 AND closed_at IS NULL RETURNING {_ACCOUNT}
        """,
        path_id(account_id, "account"),
        name,
        paused,
        rate_limit,
    )
    return _found(row, "account")


async def close_account(db: Queries, account_id: str) -> None:
    await db.execute(
        """
        WITH revoked AS (DELETE FROM api_keys WHERE account_id = $1),
            freed AS (DELETE FROM domains WHERE account_id = $1)
        UPDATE accounts SET closed_at = now(), paused = false WHERE id = $1
        """,
        account_id,
    )


async def add_key(db: Queries, account_id: str, name: str, scope: str, sha256: bytes) -> Row:
    [key] = await db.fetch(
        f"INSERT INTO api_keys (id, account_id, name, scope, sha256) VALUES ($1, $2, $3, $4, $5) RETURNING {_KEY}",
        new_id(),
        account_id,
        name,
        scope,
        sha256,
    )
    return key


async def get_key(db: Queries, account_id: str, key_id: str) -> Row:
    query = f"SELECT {_KEY} FROM api_keys WHERE account_id = $1 AND id = $2"
    return _found(await db.fetchrow(query, account_id, path_id(key_id, "API key")), "API key")


async def list_keys(db: Queries, account_id: str, page: Page) -> list[Row]:
    return await db.fetch(
        f"SELECT {_KEY} FROM api_keys WHERE account_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        account_id,
        page.before,
        page.fetch,
    )


async def delete_key(db: Queries, account_id: str, key_id: str) -> None:
    query = "DELETE FROM api_keys WHERE account_id = $1 AND id = $2"
    if not await db.execute(query, account_id, path_id(key_id, "API key")):
        raise not_found("API key")


async def find_key_owner(db: Queries, sha256: bytes) -> Row | None:
    return await db.fetchrow(
        """
        SELECT account_id, scope, accounts.name AS account_name
        FROM api_keys JOIN accounts ON accounts.id = account_id WHERE sha256 = $1 AND closed_at IS NULL
        """,
        sha256,
    )
