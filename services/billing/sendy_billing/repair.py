"""What billing can tell `sendy repair`. It needs no mending itself, since it catches up with intake when it starts."""

from collections.abc import AsyncIterator
from typing import Any

from sqlalchemy import Column, Select, select

from sendy_billing.tables import charges, grants
from sendy_common.db.database import Queries, Row
from sendy_common.fields import LOWEST_ID

BATCH_ROWS = 5000


def every_charge(db: Queries) -> AsyncIterator[list[Row]]:
    return _pages(db, select(*charges.c["job_id", "account_id", "created_at", "day"]), charges.c.job_id)


def every_grant(db: Queries) -> AsyncIterator[list[Row]]:
    applied = select(*grants.c["id", "account_id", "amount", "reference", "created_at"]).where(~grants.c.pending)
    return _pages(db, applied, grants.c.id)


async def _pages(db: Queries, query: Select[Any], key: Column[str]) -> AsyncIterator[list[Row]]:
    last = LOWEST_ID
    while rows := await db.fetch(query.where(key > last).order_by(key).limit(BATCH_ROWS)):
        yield rows
        last = rows[-1][key.name]
