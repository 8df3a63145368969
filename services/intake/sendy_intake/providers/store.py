"""One row for each provider of each dispatcher."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, func, or_, select
from sqlalchemy.dialects.postgresql import insert

from sendy_common.db.database import Queries, Row
from sendy_intake.tables import domains, providers

# A dispatcher reports every 10 s, so one that is silent for this long is gone.
GONE_AFTER = timedelta(seconds=35)
FORGET_AFTER = timedelta(hours=1)
SAMPLE_KEYS = 5

_REPORTED = ("position", "kind", "is_default", "gets_dkim_keys", "state", "last_error", "last_error_at", "reported_at")


async def replace(db: Queries, dispatcher: str, rows: Sequence[Row]) -> None:
    new = insert(providers).values([{**row, "dispatcher": dispatcher, "reported_at": func.now()} for row in rows])
    changes = {column: new.excluded[column] for column in _REPORTED}
    await db.execute(new.on_conflict_do_update(index_elements=["name", "dispatcher"], set_=changes))
    dropped = (providers.c.dispatcher == dispatcher) & providers.c.name.not_in([row["name"] for row in rows])
    await db.execute(delete(providers).where(or_(dropped, providers.c.reported_at < func.now() - FORGET_AFTER)))


async def list_latest(db: Queries) -> list[Row]:
    """What the living dispatchers say or, if there is none, what the last ones said."""
    newest = select(func.max(providers.c.reported_at)).scalar_subquery()
    is_fresh = (providers.c.reported_at > func.now() - GONE_AFTER).label("is_fresh")
    return await db.fetch(
        select(providers.c.name, *(providers.c[column] for column in _REPORTED), is_fresh)
        .where(providers.c.reported_at > newest - GONE_AFTER)
        .order_by(providers.c.position, providers.c.name)
    )


async def sample_keys(db: Queries) -> list[bytes]:
    """A domain that was transferred away has none."""
    in_use = select(domains.c.sealed_private_key).where(domains.c.status != "transferred")
    rows = await db.fetch(in_use.order_by(domains.c.id.desc()).limit(SAMPLE_KEYS))
    return [row["sealed_private_key"] for row in rows]
