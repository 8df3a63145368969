"""The SQL of templates. A version never changes, except to follow the new name of its layout."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, delete, false, func, insert, select, tuple_, update

from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page, is_id, new_id
from sendy_intake.tables import accounts, templates
from sendy_intake.tables import template_versions as versions
from sendy_intake.templates.sources import Sources, is_name

MAX_PAGE_BYTES = 2 * 1024 * 1024  # half of what a gRPC client takes by default
LEAST_VERSION_BYTES = 4096  # what a smaller one counts as, so that their number is bounded too

_ALL = templates.join(versions, versions.c.template_id == templates.c.id)
_NEWEST = versions.c.version == templates.c.version
_WHOLE = select(
    *templates.c["id", "name", "created_at"],
    *versions.c["version", "layout", "sources", "size_bytes"],
    versions.c.created_at.label("updated_at"),
).select_from(_ALL)


def _named(account_id: str, id_or_name: str) -> ColumnElement[bool]:
    if not is_name(id_or_name):
        return false()
    column = templates.c.id if is_id(id_or_name) else func.lower(templates.c.name)
    return and_(templates.c.account_id == account_id, column == id_or_name.lower())


async def begin_change(tx: Queries, account_id: str) -> None:
    """Outdates every replica's copies of the account's templates, and makes other changes to them wait."""
    await tx.execute(update(accounts).where(accounts.c.id == account_id).values(templates_revision=new_id()))


async def revision(db: Queries, account_id: str) -> str | None:
    found: str | None = await db.fetchval(select(accounts.c.templates_revision).where(accounts.c.id == account_id))
    return found


async def find(db: Queries, account_id: str, id_or_name: str, version: int = 0) -> Row | None:
    wanted = versions.c.version == version if version else _NEWEST
    return await db.fetchrow(_WHOLE.where(_named(account_id, id_or_name), wanted))


async def layouts(db: Queries, account_id: str) -> dict[str, str]:
    """Every template's name, with the name of its layout."""
    newest = select(templates.c.name, versions.c.layout).select_from(_ALL).where(_NEWEST)
    return {row["name"]: row["layout"] for row in await db.fetch(newest.where(templates.c.account_id == account_id))}


async def stored_bytes(db: Queries, account_id: str) -> int:
    total = select(func.sum(func.greatest(versions.c.size_bytes, LEAST_VERSION_BYTES))).select_from(_ALL)
    return int(await db.fetchval(total.where(templates.c.account_id == account_id)) or 0)


async def add(tx: Queries, account_id: str, name: str, template_id: str) -> str:
    await tx.execute(insert(templates).values(id=template_id, account_id=account_id, name=name, version=0))
    return template_id


async def add_version(tx: Queries, template_id: str, layout: str, sources: Sources, size_bytes: int) -> None:
    counting = update(templates).where(templates.c.id == template_id).values(version=templates.c.version + 1)
    version = await tx.fetchval(counting.returning(templates.c.version))
    values = {"layout": layout, "sources": sources, "size_bytes": size_bytes}
    await tx.execute(insert(versions).values(template_id=template_id, version=version, **values))


async def rename(tx: Queries, account_id: str, old_name: str, name: str) -> None:
    await tx.execute(update(templates).where(_named(account_id, old_name)).values(name=name))
    own = versions.c.template_id.in_(select(templates.c.id).where(templates.c.account_id == account_id))
    await tx.execute(update(versions).where(own, versions.c.layout == old_name).values(layout=name))


async def preview_variables(db: Queries, template_id: str) -> dict[str, Any] | None:
    kept = select(templates.c.preview_variables).where(templates.c.id == template_id)
    found: dict[str, Any] | None = await db.fetchval(kept)
    return found


async def set_preview_variables(db: Queries, template_id: str, variables: dict[str, Any]) -> None:
    await db.execute(update(templates).where(templates.c.id == template_id).values(preview_variables=variables))


async def remove(tx: Queries, template_id: str) -> None:
    await tx.execute(delete(templates).where(templates.c.id == template_id))


async def list_newest(db: Queries, account_id: str, page: Page) -> tuple[Sequence[Row], bool]:
    older = _WHOLE.where(templates.c.account_id == account_id, templates.c.id < page.before, _NEWEST)
    return await _page(db, older.order_by(templates.c.id.desc()), page.size)


async def list_versions(db: Queries, template_id: str, before: int, size: int) -> tuple[Sequence[Row], bool]:
    older = _WHOLE.where(templates.c.id == template_id, versions.c.version < before)
    return await _page(db, older.order_by(versions.c.version.desc()), size)


async def _page(db: Queries, query: Select[Any], size: int) -> tuple[Sequence[Row], bool]:
    """The rows that fit in a reply, and whether there are more."""
    found = await db.fetch(query.with_only_columns(*versions.c["template_id", "version", "size_bytes"]).limit(size + 1))
    fitting = sum(total <= MAX_PAGE_BYTES for total in accumulate(row["size_bytes"] for row in found[:size]))
    keys = [(row["template_id"], row["version"]) for row in found[:fitting]]
    chosen = _WHOLE.where(tuple_(versions.c.template_id, versions.c.version).in_(keys))
    rows = await db.fetch(chosen.order_by(templates.c.id.desc(), versions.c.version.desc())) if keys else []
    return rows, len(found) > len(keys)
