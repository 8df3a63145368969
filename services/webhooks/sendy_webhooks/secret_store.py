"""The SQL of rotation. An endpoint's row holds its secret and the one before, and `retired_secrets` any older."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, func, insert, literal_column, select, union_all, update

from sendy_common.db.database import Queries, Row
from sendy_common.fields import new_id
from sendy_webhooks.tables import endpoints, retired_secrets


async def lock(tx: Queries, account_id: str, endpoint_id: str) -> Row | None:
    own = (endpoints.c.id == endpoint_id, endpoints.c.account_id == account_id, ~endpoints.c.deleted)
    return await tx.fetchrow(select(endpoints.c.sealed_secret).where(*own).with_for_update(key_share=True))


async def list_earlier(tx: Queries, endpoint_id: str) -> list[Row]:
    """Those that still sign, newest first."""
    older = select(*retired_secrets.c["sealed_secret", "signs_until"]).where(
        retired_secrets.c.endpoint_id == endpoint_id, retired_secrets.c.signs_until > func.now()
    )
    last = select(*endpoints.c["sealed_old_secret", "old_secret_until"]).where(
        endpoints.c.id == endpoint_id, endpoints.c.old_secret_until > func.now()
    )
    return await tx.fetch(union_all(older, last).order_by(literal_column("signs_until").desc()))


async def replace(tx: Queries, endpoint_id: str, sealed: bytes, overlap: timedelta, retired: Sequence[Row]) -> None:
    """The current secret becomes the one before, and only `retired` sign beside the two."""
    await tx.execute(delete(retired_secrets).where(retired_secrets.c.endpoint_id == endpoint_id))
    if retired:
        rows = [each | {"id": new_id(), "endpoint_id": endpoint_id} for each in retired]
        await tx.execute(insert(retired_secrets).values(rows))
    old = {"sealed_old_secret": endpoints.c.sealed_secret, "old_secret_until": func.clock_timestamp() + overlap}
    await tx.execute(update(endpoints).where(endpoints.c.id == endpoint_id).values(sealed_secret=sealed, **old))


async def delete_spent(db: Queries) -> None:
    await db.execute(delete(retired_secrets).where(retired_secrets.c.signs_until < func.now()))
