"""Keeps a service from running under a SENDY_SECRET_KEY that does not open what is stored."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sqlalchemy import Select, union

from sendy_common.db.database import Queries
from sendy_common.errors import SendyError
from sendy_common.rpc.process import Process
from sendy_common.runtime.chores import RETRY_SECONDS
from sendy_common.secrets.sealing import Sealer, require_key_opens

SAMPLES_AT_EACH_END = 200


async def sample_sealed(db: Queries, secrets: Select[Any]) -> dict[str, bytes]:
    """From a query for ids and sealed secrets: the oldest, and the newest, which a resealing reaches last."""
    owner, sealed = secrets.selected_columns
    ends = (secrets.order_by(order).limit(SAMPLES_AT_EACH_END) for order in (owner.asc(), owner.desc()))
    return {row[owner.name]: row[sealed.name] for row in await db.fetch(union(*ends))}


async def check_secret_key(
    process: Process, cipher: Sealer, sample: Callable[[], Awaitable[Mapping[str, bytes]]], what: str
) -> None:
    """If the database is away, the service starts, and the key is checked when it is back."""

    async def checked() -> bool:
        try:
            samples = await sample()
        except SendyError:
            return False
        require_key_opens(cipher, samples, what)
        return True

    async def check_later() -> None:
        while not await checked():
            await asyncio.sleep(RETRY_SECONDS)

    if not await checked():
        process.background(check_later())
