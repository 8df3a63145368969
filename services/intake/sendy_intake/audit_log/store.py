"""The SQL of the audit log."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Insert, Text, any_, delete, func, literal, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from sendy.intake.v1.audit_log_pb2 import AuditEntry
from sendy_common.db.column_types import Id
from sendy_common.db.database import Queries, Row
from sendy_common.fields import Page, first_id_at, new_id
from sendy_intake.tables import audit_accounts, audit_entries

# An id is made at about its entry's time, so a range of ids stands in for an index on the time.
_ID_SLACK = timedelta(seconds=2)

_entry = audit_entries.c
_TOLD = ("actor", "actor_type", "actor_name", "action", "target", "detail", "ip")


def _columns(entry: AuditEntry) -> dict[str, Any]:
    return {"id": new_id(), "time": datetime.now(UTC), **{name: getattr(entry, name) for name in _TOLD}}


def _link(entry_id: str, account_ids: Sequence[str]) -> Insert:
    pairs = select(func.unnest(literal(list(account_ids), ARRAY(Id))), literal(entry_id, Id))
    return insert(audit_accounts).from_select(["account_id", "entry_id"], pairs).on_conflict_do_nothing()


async def add(db: Queries, entry: AuditEntry, outcome: str) -> str:
    columns = _columns(entry)
    linking = _link(columns["id"], entry.account_ids).cte()
    await db.execute(insert(audit_entries).values(**columns, outcome=outcome).add_cte(linking))
    return str(columns["id"])


async def close(db: Queries, entry: AuditEntry) -> None:
    closing = update(audit_entries).where(_entry.id == entry.id, _entry.outcome == "unknown")
    closing = closing.values(outcome=entry.outcome or "unknown", target=entry.target, detail=entry.detail)
    await db.execute(closing.add_cte(_link(entry.id, entry.account_ids).cte()))


async def drop_open(db: Queries, entry_id: str) -> None:
    await db.execute(delete(audit_entries).where(_entry.id == entry_id, _entry.outcome == "unknown"))


async def lock_refusals(tx: Queries, hour: datetime) -> set[tuple[str, str, str]]:
    """Returns the target, address and actor of each count of that hour."""
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended("refused sign-ins", 0))))
    rows = await tx.fetch(select(*_entry["target", "ip", "actor"]).where(_entry.counted_hour == hour))
    return {(row["target"], row["ip"], row["actor"]) for row in rows}


async def count_refusal(tx: Queries, hour: datetime, entry: AuditEntry) -> None:
    """A count that grows takes a new id and time, so that it is at the top of the log."""
    new = insert(audit_entries).values(**_columns(entry), outcome="refused", count=entry.count, counted_hour=hour)
    await tx.execute(
        new.on_conflict_do_update(
            index_elements=["counted_hour", "target", "ip", "actor"],
            index_where=_entry.counted_hour.is_not(None),
            set_={"id": new.excluded.id, "time": new.excluded.time, "count": _entry["count"] + entry.count},
        )
    )


async def list_page(
    db: Queries,
    page: Page,
    account_id: str = "",
    *,
    actors: Sequence[str] = (),
    action: str = "",
    target: str = "",
    after: datetime | None = None,
    before: datetime | None = None,
) -> list[Row]:
    """`actors` and `action` are in lower case. Each filter that is empty lets all through."""
    others = audit_accounts.alias()
    concerned = select(others.c.account_id).where(others.c.entry_id == _entry.id).scalar_subquery()
    shown = _entry["id", "time", "outcome", "count", *_TOLD]
    query = select(*shown, func.array(concerned, type_=ARRAY(Id)).label("account_ids"))
    position: ColumnElement[str] = _entry.id
    if account_id:
        position = audit_accounts.c.entry_id
        query = query.join(audit_accounts, position == _entry.id).where(audit_accounts.c.account_id == account_id)
    if actors:
        names = [func.lower(column) for column in _entry["actor", "actor_name"]]
        query = query.where(or_(*(name == any_(literal(list(actors), ARRAY(Text))) for name in names)))
    if action:
        query = query.where(func.lower(_entry.action) == action)
    if target:
        query = query.where(_entry.target == target)
    if after:
        query = query.where(_entry.time >= after, position >= first_id_at(_within_ids(after) - _ID_SLACK))
    if before:
        query = query.where(_entry.time < before, position < first_id_at(_within_ids(before) + _ID_SLACK))
    return await db.fetch(query.where(position < page.before).order_by(position.desc()).limit(page.fetch))


def _within_ids(moment: datetime) -> datetime:
    return min(max(moment, datetime(1970, 1, 1, tzinfo=UTC)), datetime(9000, 1, 1, tzinfo=UTC))


async def delete_some_older(db: Queries, cutoff: datetime, limit: int) -> int:
    old = select(_entry.id).where(_entry.id < first_id_at(cutoff)).order_by(_entry.id).limit(limit)
    chosen = func.array(old.correlate(None).scalar_subquery())
    return await db.execute(delete(audit_entries).where(_entry.id == any_(chosen)))
