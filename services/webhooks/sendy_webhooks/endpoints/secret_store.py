"""The SQL of rotation. An endpoint's row has its secret, and `retired_secrets` the earlier ones."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, func, insert, select, update

from sendy_common.db.database import Queries, Row
from sendy_common.fields import new_id
from sendy_webhooks.tables import endpoints, retired_secrets


async def lock(tx: Queries, account_id: str, endpoint_id: str) -> Row | None:
    own = (endpoints.c.id == endpoint_id, endpoints.c.account_id == account_id, ~endpoints.c.deleted)
    return await tx.fetchrow(select(endpoints.c.sealed_secret).where(*own).with_for_update(key_share=True))


async def list_earlier(tx: Queries, endpoint_id: str) -> list[Row]:
    """Those that still sign, newest first."""
    own = retired_secrets.c.endpoint_id == endpoint_id, retired_secrets.c.signs_until > func.now()
    query = select(*retired_secrets.c["id", "sealed_secret"]).where(*own)
    return await tx.fetch(query.order_by(retired_secrets.c.signs_until.desc()))


async def replace(tx: Queries, endpoint_id: str, old: bytes, new: bytes, overlap: timedelta) -> None:
    retired = {"id": new_id(), "endpoint_id": endpoint_id, "signs_until": func.clock_timestamp() + overlap}
    await tx.execute(insert(retired_secrets).values(**retired, sealed_secret=old))
    await tx.execute(update(endpoints).where(endpoints.c.id == endpoint_id).values(sealed_secret=new))


async def drop(tx: Queries, retired_ids: Sequence[str]) -> None:
    await tx.execute(delete(retired_secrets).where(retired_secrets.c.id.in_(retired_ids)))


async def delete_spent(db: Queries) -> None:
    await db.execute(delete(retired_secrets).where(retired_secrets.c.signs_until < func.now()))
