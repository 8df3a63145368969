"""The SQL of sender domains."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from sendy_common.database import Queries, Row
from sendy_common.errors import not_found
from sendy_common.fields import Page, new_id, path_id

_NAME_LOCK_SPACE = 2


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
    await tx.execute("SELECT pg_advisory_xact_lock($1, hashtext($2))", _NAME_LOCK_SPACE, name)
    return await tx.fetch("SELECT * FROM domains WHERE name = $1 ORDER BY id FOR UPDATE", name)


async def add(tx: Queries, account_id: str, name: str, proofs: Proofs) -> Row:
    [domain] = await tx.fetch(
        """
        INSERT INTO domains (id, account_id, name, status, token, selector, public_key, sealed_private_key)
        VALUES ($1, $2, $3, 'pending', $4, $5, $6, $7) RETURNING *
        """,
        new_id(),
        account_id,
        name,
        *proofs,
    )
    return domain


async def trust(tx: Queries, domain_id: str) -> Row:
    [domain] = await tx.fetch(
        "UPDATE domains SET status = 'verified', trusted = true WHERE id = $1 RETURNING *", domain_id
    )
    return domain


async def record_check(tx: Queries, domain_id: str, status: str, found: Sequence[str]) -> Row:
    [domain] = await tx.fetch(
        """
        UPDATE domains SET status = $2, found = $3, checked_at = now(), recheck_started_at = now()
        WHERE id = $1 RETURNING *
        """,
        domain_id,
        status,
        list(found),
    )
    return domain


async def mark_transferred(tx: Queries, domain_id: str) -> None:
    await tx.execute(
        """
        UPDATE domains SET status = 'transferred', trusted = false, token = '', sealed_private_key = '', found = '{}'
        WHERE id = $1
        """,
        domain_id,
    )


async def get(db: Queries, account_id: str, domain_id: str) -> Row:
    query = "SELECT * FROM domains WHERE account_id = $1 AND id = $2"
    row = await db.fetchrow(query, account_id, path_id(domain_id, "domain"))
    if row is None:
        raise not_found("domain")
    return row


async def list_for(db: Queries, account_id: str, page: Page) -> list[Row]:
    return await db.fetch(
        "SELECT * FROM domains WHERE account_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        account_id,
        page.before,
        page.fetch,
    )


async def delete(db: Queries, account_id: str, domain_id: str) -> None:
    query = "DELETE FROM domains WHERE account_id = $1 AND id = $2"
    if not await db.execute(query, account_id, path_id(domain_id, "domain")):
        raise not_found("domain")


async def take_due_for_recheck(db: Queries, every: timedelta, limit: int) -> list[Row]:
    return await db.fetch(
        """
        UPDATE domains SET recheck_started_at = now() WHERE id = ANY(ARRAY(
            SELECT id FROM domains
            WHERE status IN ('verified', 'unverified') AND NOT trusted AND recheck_started_at < now() - $1::interval
            ORDER BY recheck_started_at LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING *
        """,
        every,
        limit,
    )
