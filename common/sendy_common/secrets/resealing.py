"""Encrypts stored secrets again under the current SENDY_SECRET_KEY, a page at a time."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, select, update

from sendy.common.v1.reseal_pb2 import ResealRequest, ResealResult
from sendy_common.db.database import Database, Row
from sendy_common.errors import bad_field
from sendy_common.fields import LOWEST_ID, is_id
from sendy_common.secrets.sealing import Sealer, opens

PAGE_ROWS = 100


async def reseal_page(
    db: Database, sealer: Sealer, request: ResealRequest, owners: Sequence[Column[Any]]
) -> ResealResult:
    """Goes through the tables of `owners`, each of which says whose secrets a row has in its `sealed_*` columns.

    The tables take turns, so a secret that moves to a later one meanwhile is still found.
    """
    names = [owner.table.name for owner in owners]
    name, _, after = (request.cursor or f"{names[0]}:{LOWEST_ID}").partition(":")
    if name not in names or not is_id(after):
        raise bad_field("cursor", "must be the `next_cursor` of an earlier page.")
    owner, later = owners[names.index(name)], names[names.index(name) + 1 :]
    [key] = owner.table.primary_key
    page = select(key.label("key"), owner.label("owner")).where(key > after).order_by(key).limit(PAGE_ROWS)
    rows, result = await db.fetch(page), ResealResult()
    for row in rows:
        await _reseal_row(db, sealer, key, row, result)
    if len(rows) == PAGE_ROWS:
        result.next_cursor = f"{name}:{rows[-1]['key']}"
    elif later:
        result.next_cursor = f"{later[0]}:{LOWEST_ID}"
    return result


async def _reseal_row(db: Database, sealer: Sealer, key: Column[Any], row: Row, result: ResealResult) -> None:
    """One row to a transaction, since sends wait for a domain that is locked."""
    columns = [column for column in key.table.columns if column.name.startswith("sealed_")]
    async with db.transaction() as tx:
        stored = await tx.fetchrow(select(*columns).where(key == row["key"]).with_for_update(key_share=True)) or {}
        secrets = {name: sealed for name, sealed in stored.items() if sealed}
        old = {name: sealed for name, sealed in secrets.items() if not opens(sealer.current, sealed)}
        new = {name: sealer.encrypt(sealer.decrypt(sealed)) for name, sealed in old.items() if opens(sealer, sealed)}
        if new:
            await tx.execute(update(key.table).where(key == row["key"]).values(new))
    result.current += len(secrets) - len(old)
    result.resealed += len(new)
    if len(new) < len(old):
        result.unreadable_ids.append(row["owner"])
