"""The SQL that looks back at keys."""

from sqlalchemy import select

from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page
from sendy_intake.tables import revoked_keys


async def list_revoked(db: Queries, account_id: str, page: Page) -> list[Row]:
    shown = select(*revoked_keys.c["id", "name", "scope", "created_by", "revoked_at", "leaked_at"])
    older = shown.where(revoked_keys.c.account_id == account_id, revoked_keys.c.id < page.before)
    return await db.fetch(older.order_by(revoked_keys.c.id.desc()).limit(page.fetch))


async def lineage(db: Queries, key_id: str) -> list[str]:
    """The key and those that it descends from. `created_by` may also be a word, or empty."""
    rows = await db.fetch(
        """
        WITH RECURSIVE line (id) AS (
            SELECT $1::uuid
            UNION
            SELECT made.created_by::uuid FROM line, LATERAL (
                SELECT created_by FROM api_keys WHERE id = line.id
                UNION ALL
                SELECT created_by FROM revoked_keys WHERE id = line.id
            ) made WHERE made.created_by ~ '^[0-9a-f-]{36}$'
        )
        SELECT id::text FROM line
        """,
        key_id,
    )
    return [row["id"] for row in rows]
